#pragma once

#include <cmath>

#include "core/base/float_formats.h"
#include "core/primitives/fold/order.h"
#include "cuda/primitives/team.cuh"

// The two ends of the tree of core/primitives/fold/order.h: a thread's own elements, and the
// merging of leaves.
namespace thops::cuda {

// Adds the terms of prepared values, the i-th from position first + (i << log_step) of its leaf.
template <class Fold, int Count>
__device__ __forceinline__ auto add_terms(const typename Fold::Value (&values)[Count], int first,
                                          int log_step) {
  using Value = typename Fold::Value;
  return Fold::place(add_in_halves<Fold, Count>([&](int i) {
                       return Fold::term(values[i], Value{}, Value(i << log_step));
                     }),
                     first);
}

// Merges each aligned run of 2^log_run states into its first, as a tree of neighbours. Only the
// first `valid` of a run exist.
template <class Fold>
__device__ void merge_neighbours(typename Fold::State* states, int total, int log_run, int valid) {
  for (int level = 0; (1 << level) < valid; ++level) {
    __syncthreads();
    for (int left = threadIdx.x << (level + 1); left < total; left += blockDim.x << (level + 1)) {
      const int right = left + (1 << level);
      if ((right & ((1 << log_run) - 1)) < valid)
        states[left] = Fold::merge(states[left], states[right]);
    }
  }
  __syncthreads();
}

// Each slice has `parts` states. A block merges one run of 2^log_run of them for each of
// 2^log_slices slices, into `merged`, or finishes the slices if there is only one run.
template <class Fold>
__device__ __forceinline__ void merge_runs_in_block(const Fold& fold,
                                                    const typename Fold::State* partials,
                                                    uint32_t parts, int log_run, int log_slices,
                                                    typename Fold::State* merged) {
  const SlicePlan& plan = fold.plan();
  const uint32_t runs = ((parts - 1) >> log_run) + 1;
  const int64_t first_slice = int64_t{blockIdx.x / runs} << log_slices;
  const uint32_t first = blockIdx.x % runs << log_run;
  const int valid = lesser(parts - first, 1U << log_run);
  const int slices = lesser<int64_t>(plan.slices - first_slice, 1 << log_slices);
  auto* states = SharedArena().take<typename Fold::State>(0);
  for (int i = threadIdx.x; i < slices << log_run; i += blockDim.x) {
    const int part = i & ((1 << log_run) - 1);
    if (part < valid) states[i] = partials[(first_slice + (i >> log_run)) * parts + first + part];
  }
  merge_neighbours<Fold>(states, slices << log_run, log_run, valid);
  if (threadIdx.x >= slices) return;
  if (runs == 1) {
    fold.finish(states[threadIdx.x << log_run], plan.locate(first_slice + threadIdx.x));
  } else {
    merged[blockIdx.x] = states[0];
  }
}

}  // namespace thops::cuda
