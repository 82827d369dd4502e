#pragma once

#include "core/primitives/sorting_network.h"
#include "cuda/primitives/team.cuh"

// Sorts items in shared memory with a team of any size. Item has operator< and a static last().
namespace thops::cuda {

// A thread sorts or merges this many items at a time. An odd number avoids bank conflicts.
inline constexpr int kMergeShare = 9;

// Of the first `taken` items that merging two runs gives, how many are from the first run.
template <class Item>
__device__ __forceinline__ int split_merge(const Item* first, int first_count, const Item* second,
                                           int second_count, int taken) {
  int low = greater(taken - second_count, 0);
  for (int high = lesser(taken, first_count); low < high;) {
    const int middle = (low + high) / 2;
    if (second[taken - 1 - middle] < first[middle]) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return low;
}

// Calls put(i, item) on one share of the merge of items [begin, middle) and [middle, end): those
// that come to lie from `start` on. Any past the end are Item::last().
template <int Share = kMergeShare, class Item, class Put>
__device__ __forceinline__ void merge_share(const Item* items, int begin, int middle, int end,
                                            int start, Put put) {
  int left = begin + split_merge(items + begin, middle - begin, items + middle, end - middle,
                                 start - begin);
  int right = middle + start - left;
  Item from_left = left < middle ? items[left] : Item::last();
  Item from_right = right < end ? items[right] : Item::last();
#pragma unroll
  for (int i = 0; i < Share; ++i) {
    const bool takes_right = from_right < from_left;
    put(i, takes_right ? from_right : from_left);
    const int next = takes_right ? ++right : ++left;
    const Item loaded = next < (takes_right ? end : middle) ? items[next] : Item::last();
    from_left = takes_right ? from_left : loaded;
    from_right = takes_right ? loaded : from_right;
  }
}

template <class Item>
__device__ __forceinline__ void rank_by_counting(const Team& team, const Item* items, Item* sorted,
                                                 int count) {
#pragma unroll 1
  for (int own = team.rank; own < count; own += team.size) {
    const Item item = items[own];
    int rank = 0;
#pragma unroll 4
    for (int i = 0; i < count; ++i) rank += items[i] < item;
    sorted[rank] = item;
  }
  team.sync();
}

// Returns `items` or `spare`, whichever has the result. Teams that synchronise together must have
// the same count.
template <bool AreDistinct = true, class Item>
__device__ __forceinline__ Item* merge_sort(const Team& team, Item* items, Item* spare, int count) {
  team.sync();
  if (count == 1) return items;
  // Merging keeps few threads busy, and each of its steps waits for the last.
  if (AreDistinct && count <= 512 &&
      count * (count + team.size / 2) <= 32 * team.size * bit_width(static_cast<uint32_t>(count))) {
    rank_by_counting(team, items, spare, count);
    return spare;
  }
#pragma unroll 1
  for (int start = team.rank * kMergeShare; start < count; start += team.size * kMergeShare) {
    Item share[kMergeShare];
#pragma unroll
    for (int i = 0; i < kMergeShare; ++i)
      share[i] = start + i < count ? items[start + i] : Item::last();
    sort_registers(share);
#pragma unroll
    for (int i = 0; i < kMergeShare; ++i) {
      if (start + i < count) items[start + i] = share[i];
    }
  }
#pragma unroll 1
  for (int shares = 1; shares * kMergeShare < count; shares *= 2) {
    team.sync();
#pragma unroll 1
    for (int share = team.rank; share * kMergeShare < count; share += team.size) {
      const int begin = (share & -2 * shares) * kMergeShare;
      const int middle = lesser(begin + shares * kMergeShare, count);
      const int end = lesser(middle + shares * kMergeShare, count);
      const int start = share * kMergeShare;
      merge_share(items, begin, middle, end, start, [&](int i, Item item) {
        if (start + i < end) spare[start + i] = item;
      });
    }
    Item* merged = spare;
    spare = items;
    items = merged;
  }
  team.sync();
  return items;
}

// For a block that has a thread for each share, and so needs no spare memory. Ends with a barrier.
template <int Share, class Item>
__device__ __forceinline__ void merge_in_place(Item* items, int count) {
  const int start = threadIdx.x * Share;
  Item share[Share];
#pragma unroll
  for (int i = 0; i < Share; ++i) share[i] = start + i < count ? items[start + i] : Item::last();
  sort_registers(share);
#pragma unroll 1
  for (int shares = 1;; shares *= 2) {
#pragma unroll
    for (int i = 0; i < Share; ++i) {
      if (start + i < count) items[start + i] = share[i];
    }
    __syncthreads();
    if (shares * Share >= count) return;
    const int begin = (threadIdx.x & -2 * shares) * Share;
    const int middle = lesser(begin + shares * Share, count);
    if (start < count) {
      merge_share<Share>(items, begin, middle, lesser(middle + shares * Share, count), start,
                         [&](int i, Item item) { share[i] = item; });
    }
    __syncthreads();
  }
}

// merge_sort() for a whole block and distinct items. Where threads are to spare, several count for
// each item, which shortens the wait.
template <class Item>
__device__ __forceinline__ Item* sort_in_block(Item* items, Item* spare, int count) {
  if (count > lesser<int>(blockDim.x / 2, 192))
    return merge_sort(Team::whole_block(), items, spare, count);
  const int log_team = lesser(bit_width(blockDim.x / count) - 1, 3);
  __builtin_assume(log_team <= 3);
  const Team team(log_team);
  __syncthreads();
  if (threadIdx.x / kWarpSize * kWarpSize < count << log_team) {
    const Item item = items[lesser(team.number, count - 1)];
    int rank = 0;
#pragma unroll 4
    for (int i = team.rank; i < count; i += team.size) rank += items[i] < item;
    rank = team.sum(rank);
    if (team.rank == 0 && team.number < count) spare[rank] = item;
  }
  __syncthreads();
  return spare;
}

}  // namespace thops::cuda
