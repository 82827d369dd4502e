#pragma once

#include <type_traits>

#include "cuda/mode/count_table.cuh"

namespace thops::cuda {

// A hash table in shared memory with which a block finds the most frequent of the keys that repeat.
// A key's first occurrence only claims a slot; later ones add to the slot's `repeats`.
template <class Key>
class BucketTable {
  using Word = std::conditional_t<sizeof(Key) == 8, unsigned long long, uint32_t>;
  static constexpr Word kEmpty = 0;
  // Even a table that is four fifths full exceeds this only once in a million keys.
  static constexpr int kMaxProbes = 64;

 public:
  static constexpr int kBytesPerSlot = sizeof(Word) + sizeof(uint32_t);

  // `slots` is a multiple of 4.
  __device__ BucketTable(int slots, uint32_t salt)
      : team_(Team::whole_block()),
        slots_(slots),
        salt_(salt),
        words_(SharedArena().take<Word>(0)),
        repeats_(reinterpret_cast<uint32_t*>(words_ + slots)) {}

  __device__ void clear() {
    auto* memory = reinterpret_cast<uint4*>(words_);
    for (int i = team_.rank; i < slots_ * kBytesPerSlot / 16; i += team_.size) memory[i] = {};
    largest_count_ = 0;
    last_word_ = kEmpty;
    team_.sync();
  }

  // Returns false if kMaxProbes slots in a row belonged to other keys.
  __device__ __forceinline__ bool add(Key key) {
    // The largest key is what an empty slot would decode to, so it is counted in a register.
    if (key == kMaxKey<Key>) {
      ++largest_count_;
      return true;
    }
    const Word word = static_cast<Word>(key) ^ static_cast<Word>(kMaxKey<Key>);
    // Swaps on one address run a lane at a time, and increments do not, so runs skip the swap.
    if (word == last_word_) {
      atomicAdd(repeats_ + last_slot_, 1);
      return true;
    }
    last_word_ = word;
    uint32_t hash = hash_key(key, salt_);
#pragma unroll 1
    for (int probe = 0; probe < kMaxProbes; ++probe, hash = next_probe(hash)) {
      const uint32_t slot = last_slot_ = scale_hash(hash, slots_);
      const Word owner = atomicCAS(words_ + slot, kEmpty, word);
      if (owner == kEmpty) return true;
      if (owner == word) {
        atomicAdd(repeats_ + slot, 1);
        return true;
      }
    }
    return false;
  }

  // The team's result, for every member.
  __device__ Tally<Key> best(bool ignore_largest) const {
    team_.sync();
    Tally<Key> mine;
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
  Team team_;
  int slots_;
  uint32_t salt_;
  Word* words_;
  uint32_t* repeats_;
  uint32_t largest_count_;
  Word last_word_;
  uint32_t last_slot_;
};

}  // namespace thops::cuda
