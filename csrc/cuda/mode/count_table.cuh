#pragma once

#include "core/mode/problem.h"
#include "core/primitives/sorting_network.h"
#include "cuda/primitives/sort/in_team.cuh"

namespace thops::cuda {

template <class Key>
__device__ Tally<Key> team_best(const Team& team, Tally<Key> mine) {
  const uint32_t most = team.max(mine.count);
  return {most,
          static_cast<Key>(team.min<WideKey<Key>>(mine.count == most ? mine.key : kMaxKey<Key>))};
}

// For keys that collide in the hash: sorts them where they are, and finds the longest run.
template <class Key, class Index>
__device__ Tally<Key> best_by_sorting(const Team& team, Key* keys, Index count,
                                      bool ignore_largest) {
  for_each_comparator(team, count,
                      [&](Index low, Index high) { order_pair(keys[low], keys[high]); });
  Tally<Key> mine;
#pragma unroll 1
  for (Index first = team.rank; first < count; first += team.size) {
    const Key key = keys[first];
    if ((first > 0 && keys[first - 1] == key) || (ignore_largest && key == kMaxKey<Key>)) continue;
    Index last = first;
    for (Index end = count; end - last > 1;) {
      const Index middle = (last + end) / 2;
      if (keys[middle] == key) {
        last = middle;
      } else {
        end = middle;
      }
    }
    mine = better_tally(mine, {static_cast<uint32_t>(last - first + 1), key});
  }
  return team_best(team, mine);
}

// `slots` is a multiple of 4.
__device__ inline void clear_table(const Team& team, uint32_t* table, int slots) {
  for (int i = team.rank; i < slots / 4; i += team.size) reinterpret_cast<uint4*>(table)[i] = {};
}

}  // namespace thops::cuda
