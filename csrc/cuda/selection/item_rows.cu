#include "cuda/primitives/sort/on_device.h"
#include "cuda/runtime/launch.cuh"
#include "cuda/selection/item_rows.h"

namespace thops::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int kKeysPerThread = 8;

template <class Key>
__global__ void __launch_bounds__(kThreads)
    place_keys(const __grid_constant__ KeyedSlices<Key> input, int64_t first_slice,
               uint32_t blocks_per_slice, FarPlacedKey<Key>* items) {
  const uint32_t row = blockIdx.x / blocks_per_slice;
  const int64_t first =
      int64_t{blockIdx.x % blocks_per_slice} * kThreads * kKeysPerThread + threadIdx.x;
  const SliceOffsets at = input.plan.locate(first_slice + row);
  Key bits[kKeysPerThread];
#pragma unroll
  for (int i = 0; i < kKeysPerThread; ++i)
    bits[i] = __ldg(input.address_of(at, lesser(first + i * kThreads, input.plan.length - 1)));
#pragma unroll
  for (int i = 0; i < kKeysPerThread; ++i) {
    const int64_t position = first + i * kThreads;
    if (position >= input.plan.length) return;
    items[row * input.plan.length + position] = {input.codec.encode(bits[i]),
                                                 static_cast<uint32_t>(position)};
  }
}

constexpr int kResultsPerThread = 4;

// A block has 2^log_slices slices, which neighbouring threads take, as the results run.
template <class Key>
__global__ void __launch_bounds__(kThreads)
    write_sorted(const __grid_constant__ TopKTask<Key> task, const FarPlacedKey<Key>* sorted,
                 uint32_t room, int log_slices, uint32_t slice_tiles) {
  const int64_t slice =
      (int64_t{blockIdx.x % slice_tiles} << log_slices) + threadIdx.x % (1 << log_slices);
  if (slice >= task.input.plan.slices) return;
  const SliceOffsets at = task.input.plan.locate(slice);
  const int threads_per_slice = kThreads >> log_slices;
  const int64_t first = int64_t{blockIdx.x / slice_tiles} * threads_per_slice * kResultsPerThread +
                        (threadIdx.x >> log_slices);
  FarPlacedKey<Key> items[kResultsPerThread];
#pragma unroll
  for (int i = 0; i < kResultsPerThread; ++i)
    items[i] = sorted[slice * room + lesser<int64_t>(first + i * threads_per_slice, task.k - 1)];
#pragma unroll
  for (int i = 0; i < kResultsPerThread; ++i) {
    const int64_t rank = first + i * threads_per_slice;
    if (rank < task.k) task.write(at, rank, static_cast<Key>(items[i].key()), items[i].position());
  }
}

}  // namespace

template <class Key>
const FarPlacedKey<Key>* sort_slices(Context& context, const KeyedSlices<Key>& input,
                                     int64_t first_slice, int64_t rows, FarPlacedKey<Key>* items) {
  const int64_t length = input.plan.length;
  const auto blocks_per_slice = static_cast<uint32_t>(ceil_div(length, kThreads * kKeysPerThread));
  launch(context, place_keys<Key>, {rows * blocks_per_slice, kThreads}, input, first_slice,
         blocks_per_slice, items);
  FarPlacedKey<Key>* spare = items + rows * length;
  return radix_beats_merging(length, sizeof(Key))
             ? sort_by_radix(context, items, spare, rows, length, sizeof(Key))
             : sort_by_merging(context, items, spare, rows, length);
}

template <class Key>
void write_from_rows(Context& context, const TopKTask<Key>& task, const FarPlacedKey<Key>* sorted,
                     int64_t room) {
  const SlicePlan& plan = task.input.plan;
  const int log_slices =
      plan.output_step == 1 ? 0 : lesser(ceil_log2(plan.slices), ceil_log2(kWarpSize));
  const int64_t slice_tiles = ceil_div(plan.slices, 1 << log_slices);
  launch(context, write_sorted<Key>,
         {slice_tiles * ceil_div(task.k, (kThreads >> log_slices) * kResultsPerThread), kThreads},
         task, sorted, static_cast<uint32_t>(room), log_slices, static_cast<uint32_t>(slice_tiles));
}

#define THOPS_INSTANTIATE(Key)                                                              \
  template const FarPlacedKey<Key>* sort_slices(Context&, const KeyedSlices<Key>&, int64_t, \
                                                int64_t, FarPlacedKey<Key>*);               \
  template void write_from_rows(Context&, const TopKTask<Key>&, const FarPlacedKey<Key>*, int64_t);
THOPS_FOR_EACH_KEY_TYPE(THOPS_INSTANTIATE)

}  // namespace thops::cuda
