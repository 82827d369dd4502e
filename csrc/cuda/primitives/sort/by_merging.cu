#include "cuda/primitives/sort/by_merging.cuh"
#include "cuda/primitives/sort/on_device.h"
#include "cuda/runtime/launch.cuh"

namespace thops::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kTileLength = kThreads * kMergeShare;

// The part of a row that one block writes.
struct SortTile {
  int64_t row_start;
  uint32_t number;
  int64_t begin;
  int count;

  __device__ SortTile(int64_t length, uint32_t tiles_per_row)
      : row_start(blockIdx.x / tiles_per_row * length),
        number(blockIdx.x % tiles_per_row),
        begin(int64_t{number} * kTileLength),
        count(static_cast<int>(lesser<int64_t>(length - begin, kTileLength))) {}
};

// Copies item_at(0) and so on, with all the loads in flight together.
template <class Item, class ItemAt>
__device__ __forceinline__ void copy_tile(Item* target, int count, ItemAt item_at) {
  Item share[kMergeShare];
#pragma unroll
  for (int i = 0; i < kMergeShare; ++i)
    share[i] = item_at(lesser<int>(threadIdx.x + i * kThreads, count - 1));
#pragma unroll
  for (int i = 0; i < kMergeShare; ++i) {
    if (threadIdx.x + i * kThreads < count) target[threadIdx.x + i * kThreads] = share[i];
  }
}

template <class Item>
__global__ void __launch_bounds__(kThreads)
    sort_tiles(Item* items, int64_t length, uint32_t tiles_per_row) {
  const SortTile tile(length, tiles_per_row);
  items += tile.row_start + tile.begin;
  Item* held = SharedArena().take<Item>(0);
  copy_tile(held, tile.count, [&](int i) { return items[i]; });
  const Item* sorted =
      merge_sort</*AreDistinct=*/false>(Team::whole_block(), held, held + kTileLength, tile.count);
  copy_tile(items, tile.count, [&](int i) { return sorted[i]; });
}

// As split_merge. Each step waits for global memory, so a warp tries 32 splits at once.
template <class Item>
__device__ int64_t split_in_warp(const Item* first, int64_t first_count, const Item* second,
                                 int64_t second_count, int64_t taken) {
  int64_t low = greater<int64_t>(taken - second_count, 0);
  for (int64_t high = lesser(taken, first_count); low < high;) {
    const int64_t step = (high - low + kWarpSize - 1) / kWarpSize;
    const int64_t tried = low + (threadIdx.x % kWarpSize + 1) * step - 1;
    const bool is_taken = tried < high && !(second[taken - 1 - tried] < first[tried]);
    low += __popc(__ballot_sync(kAllLanes, is_taken)) * step;
    high = lesser(low + step - 1, high);
  }
  return low;
}

// Merges pairs of sorted runs, each of `tiles_per_run` tiles, which is a power of two.
template <class Item>
__global__ void __launch_bounds__(kThreads)
    merge_tiles(const Item* items, Item* merged, int64_t length, uint32_t tiles_per_row,
                uint32_t tiles_per_run) {
  const SortTile tile(length, tiles_per_row);
  const int64_t run = int64_t{tiles_per_run} * kTileLength;
  const int64_t begin = int64_t{tile.number & -(2 * tiles_per_run)} * kTileLength;
  const int64_t first_count = lesser(run, length - begin);
  const Item* first = items + tile.row_start + begin;
  const Item* second = first + first_count;
  const int64_t taken = tile.begin - begin;

  __shared__ int64_t splits[2];
  if (const int warp = threadIdx.x / kWarpSize; warp < 2) {
    const int64_t split =
        split_in_warp(first, first_count, second, lesser(run, length - begin - first_count),
                      taken + warp * tile.count);
    if (threadIdx.x % kWarpSize == 0) splits[warp] = split;
  }
  __syncthreads();
  const auto middle = static_cast<int>(splits[1] - splits[0]);
  first += splits[0];
  second += taken - splits[0] - middle;

  Item* held = SharedArena().take<Item>(0);
  copy_tile(held, tile.count, [&](int i) { return (i < middle ? first : second)[i]; });
  __syncthreads();
  // The results wait in registers, so that one buffer is enough and more blocks run at once.
  Item share[kMergeShare];
  const int start = threadIdx.x * kMergeShare;
  if (start < tile.count)
    merge_share(held, 0, middle, tile.count, start, [&](int i, Item item) { share[i] = item; });
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kMergeShare; ++i) {
    if (start < tile.count) held[start + i] = share[i];
  }
  __syncthreads();
  copy_tile(merged + tile.row_start + tile.begin, tile.count, [&](int i) { return held[i]; });
}

}  // namespace

template <class Item>
const Item* sort_by_merging(Context& context, Item* items, Item* spare, int64_t rows,
                            int64_t length) {
  const auto tiles_per_row = static_cast<uint32_t>(ceil_div(length, kTileLength));
  Grid grid{rows * tiles_per_row, kThreads, shared_bytes_for<Item>(2 * kTileLength)};
  launch(context, sort_tiles<Item>, grid, items, length, tiles_per_row);
  grid.shared_bytes /= 2;
  for (uint32_t tiles_per_run = 1; tiles_per_run < tiles_per_row; tiles_per_run *= 2) {
    launch(context, merge_tiles<Item>, grid, items, spare, length, tiles_per_row, tiles_per_run);
    std::swap(items, spare);
  }
  return items;
}

template const PlacedKey<int32_t>* sort_by_merging(Context&, PlacedKey<int32_t>*,
                                                   PlacedKey<int32_t>*, int64_t, int64_t);
template const PlacedKey<int64_t>* sort_by_merging(Context&, PlacedKey<int64_t>*,
                                                   PlacedKey<int64_t>*, int64_t, int64_t);

}  // namespace thops::cuda
