#pragma once

#include "core/mode/problem.h"
#include "cuda/primitives/sort/in_team.cuh"

namespace thops::cuda {

template <class Key>
__device__ Tally<Key> team_best(const Team& team, Tally<Key> mine) {
  const uint32_t most = team.max(mine.count);
  return {most, static_cast<Key>(team.min<WideKey<Key>>(mine.count == most ? mine.key : kMaxKey<Key>))};
}

// For keys that collide in the hash: sorts them where they are, and finds the longest run.
template <class Key, class Index>
__device__ Tally<Key> best_by_sorting(const Team& team, Key* keys, Index count,
                                      bool ignore_largest) {
  team_sort(team, keys, count, [](Key a, Key b) { return a < b; });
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

// Slots for twice the keys, so that one takes 1.4 probes on average. They are cleared in fours.
THOPS_INLINE constexpr int64_t table_slots_for(int64_t keys) {
  return round_up(2 * keys, 4);
}

__device__ inline void clear_table(const Team& team, uint32_t* table, int slots) {
  for (int i = team.rank; i < slots / 4; i += team.size) reinterpret_cast<uint4*>(table)[i] = {};
}

// Counts key_at(0) to key_at(count - 1), which are fewer than 2^16 and in shared memory, in a clear
// hash table there. A slot has a count below the position of its key, or a narrow key itself. Each
// addition returns the count so far, so the table need not be searched for the best. Returns false
// if the keys collide in the hash so often that it gave up.
template <class Key, class KeyAt>
__device__ __forceinline__ bool count_in_table(const Team& team, uint32_t* table, int slots, int count,
                                               KeyAt key_at, bool ignore_largest, Tally<Key>& best) {
  constexpr bool kHoldsKey = sizeof(Key) <= 2;
  // One loop takes a probe of whichever key a lane has reached, so that no lane waits for the probes
  // of another.
  int probes_left = 64 + 4 * count / team.size;
  uint32_t retries = 0;
  uint32_t hash = 0;
#pragma unroll 1
  for (int position = team.rank; position < count; --probes_left) {
    if (probes_left == 0) return false;
    const Key key = key_at(position);
    hash = retries != 0 ? next_probe(hash) : hash_key(key, 0);
    uint32_t* slot = table + scale_hash(hash, slots);
    const uint32_t name = kHoldsKey ? static_cast<uint16_t>(key) : position;
    uint32_t old = atomicCAS(slot, 0, name << 16 | 1);
    const bool is_own = old == 0 || (kHoldsKey ? old >> 16 == name : key_at(old >> 16) == key);
    if (is_own && old != 0) old = atomicAdd(slot, 1);
    const bool counts = is_own && !(ignore_largest && key == kMaxKey<Key>);
    if (counts) best = better_tally(best, {(old & 0xffff) + 1, key});
    retries = !is_own;
    position += is_own ? team.size : 0;
  }
  return true;
}

}  // namespace thops::cuda
