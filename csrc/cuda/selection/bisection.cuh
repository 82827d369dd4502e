#pragma once

#include "core/primitives/select.h"
#include "cuda/primitives/team.cuh"

namespace thops::cuda {

template <class Key>
struct Neighbours {
  Found<Key> found;
  Found<Key> next;  // at the following rank, if there is one
};

// Finds the key at `rank` among key_at(0) to key_at(count - 1), with the lowest position_at() that
// it has. Each step halves the span of the keys, and shrinks it to the keys on the side of the
// rank. The team is a warp or a whole block.
template <class Key, class KeyAt, class PositionAt>
__device__ __forceinline__ Neighbours<Key> find_by_bisection(const Team& team, uint32_t count,
                                                             uint32_t rank, KeyAt key_at,
                                                             PositionAt position_at) {
  using Wide = WideKey<Key>;
  using Offset = std::make_unsigned_t<Wide>;
  const auto for_each_key = [&](auto visit) {
#pragma unroll 4
    for (int64_t i = team.rank; i < count; i += team.size) visit(Wide{key_at(i)}, i);
  };
  Wide low = kMaxKey<Wide>;
  Wide high = kMinKey<Wide>;
  for_each_key([&](Wide key, int64_t) {
    low = lesser(low, key);
    high = greater(high, key);
  });
  low = team.min(low);
  high = team.max(high);
  uint32_t through_high = count;
  Wide after_high = high;
  while (low < high) {
    const auto middle = static_cast<Wide>(Offset(low) + (Offset(high) - Offset(low)) / 2);
    uint32_t through = 0;
    Wide last_through = low;
    Wide first_after = high;
    for_each_key([&](Wide key, int64_t) {
      through += key <= middle;
      last_through = key <= middle ? greater(last_through, key) : last_through;
      first_after = key <= middle ? first_after : lesser(first_after, key);
    });
    through = team.sum(through);
    if (rank < through) {
      high = team.max(last_through);
      through_high = through;
      after_high = first_after;
    } else {
      low = team.min(first_after);
    }
  }
  const Wide next = rank + 1 < through_high ? low : team.min(after_high);
  uint32_t first = UINT32_MAX;
  uint32_t first_next = UINT32_MAX;
  for_each_key([&](Wide key, int64_t i) {
    if (key == low) first = lesser<uint32_t>(first, position_at(i));
    if (key == next) first_next = lesser<uint32_t>(first_next, position_at(i));
  });
  return {{static_cast<Key>(low), team.min(first)}, {static_cast<Key>(next), team.min(first_next)}};
}

// The elements at a target's ranks. find(rank, end) gives the Neighbours in whichever part of the
// slice holds that rank, and sets `end` to the rank after that part.
template <class Key, class Find>
__device__ __forceinline__ Neighbours<Key> find_both(const Target& target, Find find) {
  Neighbours<Key> both;
#pragma unroll 1
  for (uint32_t rank = target.rank, end = 0; end <= target.next_rank(); ++rank) {
    const Neighbours<Key> found = find(rank, end);
    if (rank == target.rank) both.found = found.found;
    both.next = rank == target.next_rank() ? found.found : found.next;
  }
  return both;
}

}  // namespace thops::cuda
