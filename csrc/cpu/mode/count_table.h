#pragma once

#include <cstring>

#include "core/mode.h"
#include "cpu/slices/rows.h"

namespace thops::cpu::THOPS_ISA {

// A hash table that finds the most frequent of the keys added to it.
//
// What a scalar hash table costs is mispredicted branches, on whether a slot is taken and on
// whether a key is new. This one has neither. A key that finds its slot held by another is set
// aside without a branch, and those set aside are tried again as a batch, each at its next slot.
template <class Key>
class CountTable {
 public:
  // Empties the table and sizes it for `distinct` different keys, to be a quarter full.
  void reset(int64_t distinct) {
    size_ = static_cast<uint32_t>(lesser<int64_t>(round_up(4 * distinct, 16), INT32_MAX / 16 * 16));
    slots_.reserve(size_);
    std::memset(static_cast<void*>(slots_.data()), 0, size_ * sizeof(Slot));
  }

  // Adds up to kKeyBatch keys. Returns false, with the counts incomplete, if the table is overfull.
  bool add(const Key* keys, int count) {
    alignas(64) uint32_t hashes[kKeyBatch];
    alignas(64) Key waiting[kKeyBatch];
    for (int i = 0; i < count; ++i) hashes[i] = hash_key(keys[i], 0);
    Slot* slots = slots_.data();
    const uint32_t size = size_;
    for (int probe = 0; count > 0; ++probe, keys = waiting) {
      if (probe == kMaxProbes) return false;
      int set_aside = 0;
      for (int i = 0; i < count; ++i) {
        const Key key = keys[i];
        const uint32_t hash = hashes[i];
        Slot& slot = slots[scale_hash(hash, size)];
        const Slot found = slot;
        const auto if_empty = static_cast<Key>(-static_cast<Key>(found.count == 0));
        const auto owner = static_cast<Key>(found.key | (key & if_empty));
        slot = {owner, found.count + (owner == key)};
        waiting[set_aside] = key;
        hashes[set_aside] = next_probe(hash);
        set_aside += owner != key;
      }
      count = set_aside;
    }
    return true;
  }

  Tally<Key> best(const ModeTask<Key>& task) const {
    const Slot* slots = slots_.data();
    const bool skip_largest = task.ignore_nan;
    const uint32_t size = size_;
    // Two plain reductions, which the compiler vectorises.
    Tally<Key> best;
    for (size_t i = 0; i < size; ++i) {
      const uint32_t counted = -static_cast<uint32_t>(!skip_largest | (slots[i].key != kMaxKey<Key>));
      best.count = greater(best.count, slots[i].count & counted);
    }
    if (best.count == 0) return best;
    for (size_t i = 0; i < size; ++i) {
      const auto if_best = static_cast<Key>(-static_cast<Key>(slots[i].count == best.count));
      best.key = lesser(best.key, static_cast<Key>((slots[i].key & if_best) | (kMaxKey<Key> & ~if_best)));
    }
    return best;
  }

  // Counts all keys that feed(add) passes to `add`, starting over with a larger table if the guess
  // of `distinct` proves too small.
  template <class Feed>
  Tally<Key> best_of(const ModeTask<Key>& task, int64_t distinct, Feed feed) {
    for (;; distinct *= 4) {
      reset(distinct);
      bool fits = true;
      feed([&](const Key* keys, int count) { fits = fits && add(keys, count); });
      if (fits) return best(task);
    }
  }

 private:
  static constexpr int kMaxProbes = 64;

  struct Slot {
    Key key;  // 0 while the count is
    uint32_t count;
  };

  Buffer<Slot> slots_;
  uint32_t size_ = 0;
};

}  // namespace thops::cpu::THOPS_ISA
