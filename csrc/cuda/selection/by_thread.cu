#include "cuda/primitives/slices/thread_slice.cuh"
#include "cuda/selection/strategies.h"

namespace thops::cuda {
namespace {

template <class Key, int Capacity>
__global__ void __launch_bounds__(kThreadSliceBlock)
    select_in_short_slices(const __grid_constant__ SelectTask<Key> task) {
  const ThreadSlice<Key, Capacity> slice(task.input, blockIdx.x);
  if (!slice.is_real) return;
  WideKey<Key> sorted[Capacity];
  slice.sort_into(sorted);

  uint32_t nans = 0;
  if (task.counts_nans()) {
#pragma unroll
    for (const auto key : sorted) nans += key == kMaxKey<Key>;
    nans -= Capacity - task.input.length();
  }
  const auto find = [&](uint32_t rank) {
    const WideKey<Key> key = slice.pick(sorted, rank);
    return Found<Key>{static_cast<Key>(key),
                      task.indices ? uint32_t(slice.first_index_of(key)) : 0};
  };
  for (int64_t number = 0; number < task.targets(); ++number) {
    const Target target = task.target(number, nans);
    const Found<Key> found = find(target.rank);
    task.write(slice.at, number, target, found, target.weight > 0 ? find(target.rank + 1) : found);
  }
}

// Takes the smallest key left, k times over. All threads then write the same rank at once, which
// coalesces, and small k, the common case, costs less than a sort.
template <class Key, int Capacity>
__global__ void __launch_bounds__(kThreadSliceBlock)
    topk_of_short_slices(const __grid_constant__ TopKTask<Key> task) {
  const ThreadSlice<Key, Capacity> slice(task.input, blockIdx.x);
  if (!slice.is_real) return;
  uint32_t taken = 0;
  for (uint32_t rank = 0; rank < task.k; ++rank) {
    WideKey<Key> smallest = kMaxKey<Key>;
    int index = 0;
#pragma unroll
    for (int i = Capacity - 1; i >= 0; --i) {
      if ((taken >> i & 1) == 0 && slice.keys[i] <= smallest) {
        smallest = slice.keys[i];
        index = i;
      }
    }
    taken |= 1U << index;
    task.write(slice.at, rank, static_cast<Key>(smallest), index);
  }
}

}  // namespace

template <class Key>
void select_by_thread(Context& context, const SelectTask<Key>& task) {
  with_thread_capacity(task.input.plan.length, [&](auto capacity) {
    launch(context, select_in_short_slices<Key, capacity()>,
           thread_slice_grid<Key>(task.input.plan), task);
  });
}

template <class Key>
void select_by_thread(Context& context, const TopKTask<Key>& task) {
  with_thread_capacity(task.input.plan.length, [&](auto capacity) {
    launch(context, topk_of_short_slices<Key, capacity()>, thread_slice_grid<Key>(task.input.plan),
           task);
  });
}

#define THOPS_INSTANTIATE(Key)                                      \
  template void select_by_thread(Context&, const SelectTask<Key>&); \
  template void select_by_thread(Context&, const TopKTask<Key>&);
THOPS_FOR_EACH_KEY_TYPE(THOPS_INSTANTIATE)

}  // namespace thops::cuda
