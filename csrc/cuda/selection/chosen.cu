#include <cub/block/block_merge_sort.cuh>
#include <cub/device/device_merge_sort.cuh>

#include "core/base/dtype.h"
#include "cuda/runtime/launch.cuh"
#include "cuda/selection/chosen.h"

namespace thops::cuda {
namespace {

struct InResultOrder {
  __device__ bool operator()(const Chosen& a, const Chosen& b) const {
    if (a.slice != b.slice) return a.slice < b.slice;
    return a.key != b.key ? a.key < b.key : a.index < b.index;
  }
};

// A key and its index, of which a slice has no two alike, as one number that sorts both.
template <class Key>
struct Packing {
  using Packed = std::conditional_t<sizeof(Key) == 8, __int128, int64_t>;

  __device__ static Packed pack(Key key, uint32_t index) { return Packed{key} << 32 | index; }
  __device__ static Key key(Packed packed) { return static_cast<Key>(packed >> 32); }
  __device__ static uint32_t index(Packed packed) { return static_cast<uint32_t>(packed); }
};

template <class Key, int Threads, int PerThread>
using BlockSort = cub::BlockMergeSort<typename Packing<Key>::Packed, Threads, PerThread>;

template <class Key, int Threads, int PerThread>
__global__ void __launch_bounds__(Threads)
    sort_and_write_slice(const __grid_constant__ TopKTask<Key> task, const Chosen* chosen) {
  using Sort = BlockSort<Key, Threads, PerThread>;
  using Packed = typename Packing<Key>::Packed;
  auto* storage = SharedArena().take<typename Sort::TempStorage>(1);
  chosen += int64_t{blockIdx.x} * task.k;

  Packed mine[PerThread];
#pragma unroll
  for (int i = 0; i < PerThread; ++i) {
    const uint32_t place = i * Threads + threadIdx.x;
    const Chosen one = place < task.k ? chosen[place] : Chosen{kMaxKey<Key>, 0, UINT32_MAX};
    mine[i] = Packing<Key>::pack(static_cast<Key>(one.key), one.index);
  }
  Sort(*storage).Sort(mine, [](Packed a, Packed b) { return a < b; });

  const SliceOffsets at = task.input.plan.locate(blockIdx.x);
#pragma unroll
  for (int i = 0; i < PerThread; ++i) {
    const uint32_t rank = threadIdx.x * PerThread + i;
    if (rank < task.k)
      task.write(at, rank, Packing<Key>::key(mine[i]), Packing<Key>::index(mine[i]));
  }
}

// One launch, where the device-wide sort takes two for each doubling of all the results.
template <class Key, int Threads, int PerThread>
bool write_by_blocks(Context& context, const TopKTask<Key>& task, const Chosen* chosen) {
  constexpr int64_t kBytes = sizeof(typename BlockSort<Key, Threads, PerThread>::TempStorage);
  if (task.k > Threads * PerThread || kBytes > dynamic_shared_limit(context)) return false;
  launch(context, sort_and_write_slice<Key, Threads, PerThread>,
         {task.input.plan.slices, Threads, kBytes}, task, chosen);
  return true;
}

constexpr int kWriteThreads = 256;

template <class Key>
__global__ void __launch_bounds__(kWriteThreads)
    write_sorted(const __grid_constant__ TopKTask<Key> task, const Chosen* chosen, int64_t count) {
  const int64_t place = int64_t{blockIdx.x} * kWriteThreads + threadIdx.x;
  if (place >= count) return;
  const Chosen one = chosen[place];
  task.write(task.input.plan.locate(one.slice), place - int64_t{one.slice} * task.k,
             static_cast<Key>(one.key), one.index);
}

void sort_all(Context& context, Chosen* chosen, int64_t count) {
  size_t bytes = 0;
  check(cub::DeviceMergeSort::SortKeys(nullptr, bytes, chosen, count, InResultOrder{},
                                       context.stream));
  check(cub::DeviceMergeSort::SortKeys(context.scratch<char>(bytes), bytes, chosen, count,
                                       InResultOrder{}, context.stream));
}

}  // namespace

template <class Key>
void write_in_order(Context& context, const TopKTask<Key>& task, Chosen* chosen) {
  if (write_by_blocks<Key, 128, 4>(context, task, chosen) ||
      write_by_blocks<Key, 256, 4>(context, task, chosen) ||
      write_by_blocks<Key, 256, 8>(context, task, chosen) ||
      write_by_blocks<Key, 512, 8>(context, task, chosen))
    return;
  const int64_t count = task.input.plan.slices * task.k;
  sort_all(context, chosen, count);
  launch(context, write_sorted<Key>, {ceil_div(count, kWriteThreads), kWriteThreads}, task, chosen,
         count);
}

#define THOPS_INSTANTIATE(Key) \
  template void write_in_order(Context&, const TopKTask<Key>&, Chosen*);
THOPS_FOR_EACH_KEY_TYPE(THOPS_INSTANTIATE)

}  // namespace thops::cuda
