#pragma once

#include <type_traits>

#include "core/mode.h"
#include "cuda/team.cuh"

namespace thops::cuda {

template <class Key>
__device__ Tally<Key> team_best(const Team& team, Tally<Key> mine) {
  return team.reduce(mine, [](Tally<Key> a, Tally<Key> b) { return better_tally(a, b); });
}

// A hash table in shared memory with which one team finds its most frequent key.
//
// A key's first occurrence only claims a slot; later ones add to the slot's `repeats`. Distinct
// data therefore costs one compare-and-swap per key, and its mode is simply the smallest key.
template <class Key>
class CountTable {
  using Word = std::conditional_t<sizeof(Key) == 8, unsigned long long, uint32_t>;
  static constexpr Word kEmpty = 0;

 public:
  static constexpr int kBytesPerSlot = sizeof(Word) + sizeof(uint32_t);

  // Takes a table for each of the block's teams. `slots` is a multiple of 4.
  __device__ CountTable(const Team& team, int teams, int slots, SharedArena& arena)
      : team_(team),
        slots_(slots),
        words_(reinterpret_cast<Word*>(arena.take<char>(teams * slots * kBytesPerSlot) +
                                       team.number * slots * kBytesPerSlot)),
        repeats_(reinterpret_cast<uint32_t*>(words_ + slots)) {}

  __device__ void clear() {
    auto* memory = reinterpret_cast<uint4*>(words_);
    for (int i = team_.rank; i < slots_ * kBytesPerSlot / 16; i += team_.size) memory[i] = {};
    smallest_ = kMaxKey<Key>;
    largest_count_ = 0;
    team_.sync();
  }

  // Adds those of `count` keys that `wanted` accepts. Returns false, in the threads that noticed,
  // if the table is overfull, which it cannot be if `count` is at most the number of slots.
  template <class Wanted>
  __device__ __forceinline__ bool add(const Key* keys, uint32_t count, Wanted wanted) {
    const int patience = count <= slots_ ? INT32_MAX : kMaxProbes;
    const uint32_t mine = count > team_.rank ? (count - team_.rank - 1 >> team_.log_size) + 1 : 0;
    keys += team_.rank;
    for (uint32_t done = 0; done < mine; done += kBatch, keys += kBatch * team_.size) {
      const uint32_t refused = try_first_slots(keys, lesser<uint32_t>(kBatch, mine - done), wanted);
      if (!probe_on(keys, refused, patience)) return false;
    }
    return true;
  }

  // The team's result, for every member.
  __device__ Tally<Key> best(bool ignore_largest) const {
    team_.sync();
    Tally<Key> mine{smallest_ != kMaxKey<Key> ? 1U : 0U, smallest_};
    for (int base = 4 * team_.rank; base < slots_; base += 4 * team_.size) {
      const uint4 four = *reinterpret_cast<const uint4*>(repeats_ + base);
      const uint32_t most = greater(greater(four.x, four.y), greater(four.z, four.w));
      if (most == 0 || most + 1 < mine.count) continue;
      const uint32_t repeats[] = {four.x, four.y, four.z, four.w};
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        if (repeats[i] != most) continue;
        const auto key = static_cast<Key>(words_[base + i] ^ static_cast<Word>(kMaxKey<Key>));
        mine = better_tally(mine, {most + 1, key});
      }
    }
    mine = team_best(team_, mine);
    // A vote is cheaper than the sum, and NaN is rare.
    if (team_.any_neighbour(largest_count_ != 0) && !ignore_largest) {
      mine = better_tally(mine, {team_.sum(largest_count_), kMaxKey<Key>});
    }
    return mine;
  }

 private:
  static constexpr int kBatch = 8;
  // A half-full table exceeds this once in 2^48 keys.
  static constexpr int kMaxProbes = 48;

  __device__ static Word word_of(Key key) {
    return static_cast<Word>(key) ^ static_cast<Word>(kMaxKey<Key>);
  }

  // Tries a batch of keys at once, so that the swaps overlap. Returns a bit for each key whose slot
  // was another's.
  template <class Wanted>
  __device__ __forceinline__ uint32_t try_first_slots(const Key* keys, int count, Wanted wanted) {
    Word words[kBatch];
    uint32_t slots[kBatch];
    Word owners[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const Key key = i < count ? keys[i * team_.size] : kMaxKey<Key>;
      const bool counted = i < count && wanted(key);
      if (counted) smallest_ = lesser(smallest_, key);
      // The largest key is what an empty slot would decode to, so it is counted in a register.
      largest_count_ += counted && key == kMaxKey<Key>;
      words[i] = counted ? word_of(key) : kEmpty;
      slots[i] = scale_hash(hash_key(key, 0), slots_);
    }
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      // Swaps on one address run one lane at a time, so copies of the first key reuse its answer.
      const bool swaps = words[i] != kEmpty && (i == 0 || words[i] != words[0]);
      owners[i] = swaps ? atomicCAS(words_ + slots[i], kEmpty, words[i]) : kEmpty;
    }
    const Word first_owner = owners[0] == kEmpty ? words[0] : owners[0];
    uint32_t refused = 0;
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const Word owner = i > 0 && words[i] == words[0] ? first_owner : owners[i];
      if (owner != kEmpty && owner == words[i]) atomicAdd(repeats_ + slots[i], 1);
      if (owner != kEmpty && owner != words[i]) refused |= 1U << i;
    }
    return refused;
  }

  // One loop serves all refused keys: a lane that places one starts its next at once, where nested
  // loops would have it wait for the warp's longest probe sequence.
  __device__ __forceinline__ bool probe_on(const Key* keys, uint32_t refused, int patience) {
    uint32_t hash = 0;
    int probes = 0;
    while (refused != 0) {
      const Key key = keys[(__ffs(refused) - 1) * team_.size];
      hash = next_probe(probes == 0 ? hash_key(key, 0) : hash);
      const uint32_t slot = scale_hash(hash, slots_);
      const Word owner = atomicCAS(words_ + slot, kEmpty, word_of(key));
      if (owner == word_of(key)) atomicAdd(repeats_ + slot, 1);
      const bool placed = owner == kEmpty || owner == word_of(key);
      refused &= refused - placed;
      probes = placed ? 0 : probes + 1;
      if (probes == patience) return false;
    }
    return true;
  }

  Team team_;
  int slots_;
  Word* words_;
  uint32_t* repeats_;
  Key smallest_;
  uint32_t largest_count_;
};

}  // namespace thops::cuda
