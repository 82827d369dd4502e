#include "core/base/dtype.h"
#include "cuda/primitives/sort/in_block.cuh"
#include "cuda/runtime/launch.cuh"
#include "cuda/selection/chosen.h"

namespace thops::cuda {
namespace {

template <class Key, int Threads, int PerThread>
__global__ void __launch_bounds__(Threads)
    sort_and_write_slice(const __grid_constant__ TopKTask<Key> task, const SortRecord* chosen) {
  chosen += int64_t{blockIdx.x} * task.k;

  BlockSorter<Key, Threads, PerThread> sorter;
#pragma unroll
  for (int i = 0; i < PerThread; ++i) {
    const uint32_t place = i * Threads + threadIdx.x;
    const SortRecord one = place < task.k ? chosen[place] : SortRecord{kMaxKey<Key>, 0, UINT32_MAX};
    sorter.set(i, static_cast<Key>(one.key), one.index);
  }
  sorter.sort(SharedArena());

  const SliceOffsets at = task.input.plan.locate(blockIdx.x);
#pragma unroll
  for (int i = 0; i < PerThread; ++i) {
    const uint32_t rank = threadIdx.x * PerThread + i;
    if (rank < task.k) task.write(at, rank, sorter.key(i), sorter.index(i));
  }
}

// One launch, where the device-wide sort takes two for each doubling of all the results.
template <class Key, int Threads, int PerThread>
bool write_by_blocks(Context& context, const TopKTask<Key>& task, const SortRecord* chosen) {
  constexpr int64_t kBytes = BlockSorter<Key, Threads, PerThread>::kSharedBytes;
  if (task.k > Threads * PerThread || kBytes > dynamic_shared_limit(context)) return false;
  launch(context, sort_and_write_slice<Key, Threads, PerThread>,
         {task.input.plan.slices, Threads, kBytes}, task, chosen);
  return true;
}

constexpr int kWriteThreads = 256;

template <class Key>
__global__ void __launch_bounds__(kWriteThreads)
    write_sorted(const __grid_constant__ TopKTask<Key> task, const SortRecord* chosen,
                 int64_t count) {
  const int64_t place = int64_t{blockIdx.x} * kWriteThreads + threadIdx.x;
  if (place >= count) return;
  const SortRecord one = chosen[place];
  task.write(task.input.plan.locate(one.slice), place - int64_t{one.slice} * task.k,
             static_cast<Key>(one.key), one.index);
}

}  // namespace

template <class Key>
void write_in_order(Context& context, const TopKTask<Key>& task, SortRecord* chosen) {
  if (write_by_blocks<Key, 128, 4>(context, task, chosen) ||
      write_by_blocks<Key, 256, 4>(context, task, chosen) ||
      write_by_blocks<Key, 256, 8>(context, task, chosen) ||
      write_by_blocks<Key, 512, 8>(context, task, chosen))
    return;
  const int64_t count = task.input.plan.slices * task.k;
  sort_on_device(context, chosen, count);
  launch(context, write_sorted<Key>, {ceil_div(count, kWriteThreads), kWriteThreads}, task, chosen,
         count);
}

#define THOPS_INSTANTIATE(Key) \
  template void write_in_order(Context&, const TopKTask<Key>&, SortRecord*);
THOPS_FOR_EACH_KEY_TYPE(THOPS_INSTANTIATE)

}  // namespace thops::cuda
