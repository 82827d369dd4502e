#include "cuda/primitives/bits.cuh"
#include "cuda/primitives/lookback.cuh"
#include "cuda/primitives/sort/on_device.h"
#include "cuda/primitives/team.cuh"
#include "cuda/runtime/launch.cuh"
#include "cuda/selection/item_rows.h"
#include "cuda/selection/search.h"
#include "cuda/selection/strategies.h"

// A search finds a few keys around the k-th. A second read lists the elements up to those in order
// of position, so that a stable sort by key alone leaves ties in that order.
namespace thops::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kWarps = kThreads / kWarpSize;
template <class Key>
constexpr int kKeysPerThread = sizeof(Key) == 8 ? 16 : 32;

// A row has two lists: the keys below the finding's, and then as many of the finding's as fit.
constexpr int kLists = 2;

struct Listing {
  uint32_t room;  // of a row
  uint32_t tiles_per_row;
  uint32_t* tickets;
  uint64_t* tile_counts;  // by tile and list
};

// Loads this thread's elements of a warp's stretch.
template <class Key, int Count>
__device__ __forceinline__ void load_stretch(const KeyedSlices<Key>& rows, SliceOffsets at,
                                             int64_t first, WideKey<Key> (&bits)[Count]) {
  const Segment<Key> segment = rows.segment_at(at, first);
  if (first + (Count - 1) * kWarpSize < segment.end) {
    const Key* source = segment.first + (first - segment.begin);
#pragma unroll
    for (int i = 0; i < Count; ++i) bits[i] = __ldg(source + i * kWarpSize);
    return;
  }
#pragma unroll 1
  for (int i = 0; i < Count && first + i * kWarpSize < rows.plan.length; ++i) {
    const Key element = __ldg(rows.address_of(at, first + i * kWarpSize));
#pragma unroll
    for (int j = 0; j < Count; ++j) bits[j] = j == i ? element : bits[j];
  }
}

template <class Key>
__global__ void __launch_bounds__(kThreads)
    list_in_order(const __grid_constant__ KeyedSlices<Key> rows, const Search<Key>* searches,
                  Listing listing, FarPlacedKey<Key>* items) {
  constexpr int kOwn = kKeysPerThread<Key>;
  const Team warp(ceil_log2(kWarpSize));
  const int64_t ticket = take_ticket(listing.tickets);
  const int64_t row = quotient(ticket, listing.tiles_per_row);
  const auto tile = static_cast<uint32_t>(ticket - row * listing.tiles_per_row);
  const int64_t first = (int64_t{tile} * kWarps + warp.number) * kOwn * kWarpSize + warp.rank;
  const Finding<Key> finding = searches[row].findings[0];
  items += row * listing.room;

  WideKey<Key> keys[kOwn] = {};
  load_stretch(rows, rows.plan.locate(row), first, keys);
  uint32_t below = 0;
  uint32_t wanted = 0;
#pragma unroll
  for (int i = 0; i < kOwn; ++i) {
    keys[i] = rows.codec.encode(static_cast<Key>(keys[i]));
    below |= uint32_t{keys[i] < finding.key} << i;
    wanted |= uint32_t{keys[i] <= finding.last_key} << i;
  }
  wanted &= lowest_bits(lesser<int64_t>((rows.plan.length - first + kWarpSize - 1) >> 5, kOwn));
  const uint32_t chosen[kLists] = {wanted & below, wanted & ~below};

  __shared__ uint32_t starts[kLists][kWarps];
#pragma unroll
  for (int list = 0; list < kLists; ++list) {
    const uint32_t count = warp.sum<uint32_t>(__popc(chosen[list]));
    if (warp.rank == 0) starts[list][warp.number] = count;
  }
  __syncthreads();
  if (const int list = warp.number; list < kLists && warp.rank == 0) {
    uint32_t count = 0;
    for (const uint32_t of_warp : starts[list]) count += of_warp;
    const Lookback lookback(listing.tile_counts + ticket * kLists + list, kLists, 0, count);
    uint32_t next = list * finding.before + lookback.sum_before(tile);
    for (uint32_t& word : starts[list]) {
      next += word;
      word = next - word;
    }
  }
  __syncthreads();

#pragma unroll 1
  for (int list = 0; list < kLists; ++list) {
    const uint32_t own = list == 0 ? chosen[0] : chosen[1];
    uint32_t next = starts[list][warp.number];
    if (next >= listing.room || !__any_sync(kAllLanes, own != 0)) continue;
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
      const bool is_chosen = (own >> i & 1) != 0;
      const uint32_t lanes = __ballot_sync(kAllLanes, is_chosen);
      const uint32_t slot = next + __popc(lanes & lowest_bits(warp.rank));
      if (is_chosen && slot < listing.room)
        items[slot] = {keys[i], static_cast<uint32_t>(first) + i * kWarpSize};
      next += __popc(lanes);
    }
  }
  // Slots that stay empty sort last.
  if (tile == 0 && int64_t{finding.through} + threadIdx.x < listing.room)
    items[finding.through + threadIdx.x] = {kMaxKey<Key>, UINT32_MAX};
}

}  // namespace

template <class Key>
void select_by_radix(Context& context, const TopKTask<Key>& task) {
  using Item = FarPlacedKey<Key>;
  const SlicePlan& plan = task.input.plan;
  if (5 * int64_t{task.k} >= 3 * plan.length) {
    Item* items = context.scratch<Item>(2 * plan.slices * plan.length);
    return write_from_rows(context, task, sort_slices(context, task.input, 0, plan.slices, items),
                           plan.length);
  }
  const auto searches = Searches<Key>::allocate(context, plan.slices, 1, false, kSpareSurvivors);
  narrow_down(context, search_for_last(task), searches);

  static_assert(kSpareSurvivors <= kThreads);
  const int64_t room = task.k + kSpareSurvivors;
  const int64_t tiles = ceil_div(plan.length, kThreads * kKeysPerThread<Key>);
  auto* zeros = zeroed_scratch<uint64_t>(context, 1 + plan.slices * tiles * kLists);
  const Listing listing{static_cast<uint32_t>(room), static_cast<uint32_t>(tiles),
                        reinterpret_cast<uint32_t*>(zeros), zeros + 1};
  Item* items = context.scratch<Item>(2 * plan.slices * room);
  launch(context, list_in_order<Key>, {plan.slices * tiles, kThreads}, task.input, searches.all,
         listing, items);
  write_from_rows(
      context, task,
      sort_by_radix(context, items, items + plan.slices * room, plan.slices, room, sizeof(Key)),
      room);
}

#define THOPS_INSTANTIATE(Key) template void select_by_radix(Context&, const TopKTask<Key>&);
THOPS_FOR_EACH_KEY_TYPE(THOPS_INSTANTIATE)

}  // namespace thops::cuda
