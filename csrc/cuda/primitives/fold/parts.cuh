#pragma once

#include "cuda/primitives/fold/tree.cuh"
#include "cuda/runtime/launch.cuh"

// Where several blocks share a slice, each leaves the state of its part, and later kernels merge
// them.
namespace thops::cuda {

template <class Fold>
__global__ void __launch_bounds__(kMaxBlockThreads)
    merge_runs(const __grid_constant__ Fold fold, const typename Fold::State* partials,
               uint32_t parts, int log_run, int log_slices, typename Fold::State* merged) {
  merge_runs_in_block(fold, partials, parts, log_run, log_slices, merged);
}

// Null for one part, whose kernel finishes the slices itself.
template <class Fold>
typename Fold::State* room_for_parts(Context& context, const Fold& fold, int64_t parts) {
  return parts == 1 ? nullptr : context.scratch<typename Fold::State>(fold.plan().slices * parts);
}

template <class Fold>
void merge_parts(Context& context, const Fold& fold, typename Fold::State* partials,
                 int64_t parts) {
  constexpr int kLogMaxRun = 11;
  constexpr int kLogMinBlockStates = 8;
  while (parts > 1) {
    const int log_run = lesser(ceil_log2(parts), kLogMaxRun);
    const int log_slices = greater(kLogMinBlockStates - log_run, 0);
    const int64_t runs = ceil_div(parts, 1 << log_run);
    const int states = 1 << (log_run + log_slices);
    auto* merged = room_for_parts(context, fold, runs);
    launch(context, merge_runs<Fold>,
           {ceil_div(fold.plan().slices, 1 << log_slices) * runs, states / 2,
            shared_bytes_for<typename Fold::State>(states)},
           fold, partials, static_cast<uint32_t>(parts), log_run, log_slices, merged);
    partials = merged;
    parts = runs;
  }
}

}  // namespace thops::cuda
