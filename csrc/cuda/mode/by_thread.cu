#include "cuda/mode/strategies.h"
#include "cuda/primitives/slices/thread_slice.cuh"
#include "cuda/runtime/gate.cuh"

namespace thops::cuda {
namespace {

template <class Key, int Capacity>
__global__ void __launch_bounds__(kThreadSliceBlock)
    mode_of_short_slices(Gate gate, const __grid_constant__ ModeTask<Key> task) {
  gate.for_each_block([&](uint32_t block) {
    const ThreadSlice<Key, Capacity> slice(task.input, block);
    if (!slice.is_real) return;
    WideKey<Key> sorted[Capacity];
    slice.sort_into(sorted);

    const int length = static_cast<int>(task.input.plan.length);
    Tally<WideKey<Key>> best{0, kMaxKey<Key>};
    uint32_t run = 0;
#pragma unroll
    for (int i = 0; i < Capacity; ++i) {
      run = i > 0 && sorted[i] == sorted[i - 1] ? run + 1 : 1;
      if (i < length && run > best.count && !task.ignores(static_cast<Key>(sorted[i]))) {
        best = {run, sorted[i]};
      }
    }
    task.write(slice.at, {best.count, static_cast<Key>(best.key)}, slice.first_index_of(best.key));
  });
}

}  // namespace

template <class Key>
void mode_by_thread(Context& context, const ModeTask<Key>& task, const uint32_t* flag) {
  with_thread_capacity(task.input.plan.length, [&](auto capacity) {
    launch_if(context, flag, mode_of_short_slices<Key, capacity()>,
              thread_slice_grid<Key>(task.input.plan), task);
  });
}

#define THOPS_INSTANTIATE(Key) \
  template void mode_by_thread(Context&, const ModeTask<Key>&, const uint32_t*);
THOPS_FOR_EACH_KEY_TYPE(THOPS_INSTANTIATE)

}  // namespace thops::cuda
