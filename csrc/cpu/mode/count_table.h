#pragma once

#include <algorithm>
#include <bit>
#include <cstring>

#include "core/mode/problem.h"
#include "cpu/primitives/slices/rows.h"

namespace thops::cpu::THOPS_ISA {

// A hash table that finds the most frequent of the keys added to it.
//
// What a scalar hash table costs is mispredicted branches, on whether a slot is taken and on
// whether a key is new. This one has neither. A key that finds its slot held by another is set
// aside without a branch, and those set aside are tried again as a batch, each at its next slot.
template <class Key>
class CountTable {
 public:
  explicit CountTable(const ModeTask<Key>& task) : ignore_largest_(task.ignore_nan) {}

  // Counts the `total` keys that feed(add) passes to add(keys, count), at most kKeyBatch at a time.
  // If the guess of `distinct` keys proves too small, it tries one larger table. Keys that still
  // find no slots collide in the hash, and are sorted instead.
  template <class Feed>
  Tally<Key> best_of(int64_t total, int64_t distinct, Feed feed) {
    for (const int64_t room : {distinct, 4 * distinct}) {
      reset(room);
      bool fits = true;
      feed([&](const Key* keys, int count) { fits = fits && add(keys, count); });
      if (fits) return best_;
      if (room >= total) break;
    }
    const Buffer<Key> copy(total);
    Key* end = copy.data();
    feed([&](const Key* keys, int count) { end = std::copy_n(keys, count, end); });
    return longest_run(copy.data(), end);
  }

 private:
  static constexpr int kMaxProbes = 32;
  static constexpr int kSlotsPerKey = 3;

  struct Slot {
    Key key;  // 0 while the count is
    uint32_t count;
  };

  void reset(int64_t distinct) {
    size_ = static_cast<uint32_t>(lesser<int64_t>(kSlotsPerKey * distinct, INT32_MAX));
    slots_.reserve(size_);
    std::memset(static_cast<void*>(slots_.data()), 0, size_ * sizeof(Slot));
    best_ = {};
  }

  __attribute__((noinline)) Tally<Key> longest_run(Key* begin, Key* end) const {
    std::sort(begin, end);
    if (ignore_largest_) end = std::lower_bound(begin, end, kMaxKey<Key>);
    Tally<Key> best;
    for (Key* next = begin; begin != end; begin = next) {
      while (next != end && *next == *begin) ++next;
      best = better_tally(best, {static_cast<uint32_t>(next - begin), *begin});
    }
    return best;
  }

  // Returns false, with the counts incomplete, if the table is overfull.
  bool add(const Key* keys, int count) {
    constexpr int kCountLanes = kLanes<uint32_t>;
    alignas(64) uint32_t hashes[kKeyBatch];
    alignas(64) uint32_t places[kKeyBatch];
    alignas(64) uint32_t counts[kKeyBatch + 64];  // after each key's turn; 0 if its slot was taken
    alignas(64) Key waiting[kKeyBatch];
    Slot* slots = slots_.data();
    const uint32_t size = size_;
    for (int i = 0; i < count; ++i) hashes[i] = hash_key(keys[i], 0);

    for (int probe = 0; count > 0; ++probe, keys = waiting) {
      if (probe == kMaxProbes) return false;
      for (int i = 0; i < count; ++i) places[i] = scale_hash(hashes[i], size);
      for_each_address(places, count, [&](int i, uint32_t place) THOPS_INLINE_LAMBDA {
        const Slot found = slots[place];
        const auto if_empty = static_cast<Key>(-static_cast<Key>(found.count == 0));
        const auto owner = static_cast<Key>(found.key | (keys[i] & if_empty));
        const uint32_t if_mine = -static_cast<uint32_t>(owner == keys[i]);
        slots[place].key = owner;
        slots[place].count = found.count - if_mine;
        counts[i] = (found.count + 1) & if_mine;
      });
      update_best(keys, counts, count);

      int set_aside = 0;
      std::fill_n(counts + count, 64, 1);
      for (int base = 0; base < count; base += 64) {
        uint64_t refused = 0;
        unroll<64 / kCountLanes>([&](auto part) THOPS_INLINE_LAMBDA {
          refused |= lane_bits(load(counts + base + part * kCountLanes) == 0)
                     << (part * kCountLanes);
        });
        for (; refused != 0; refused &= refused - 1, ++set_aside) {
          const int i = base + std::countr_zero(refused);
          waiting[set_aside] = keys[i];
          hashes[set_aside] = next_probe(hashes[i]);
        }
      }
      count = set_aside;
    }
    return true;
  }

  // Two plain reductions, which the compiler vectorises.
  void update_best(const Key* keys, const uint32_t* counts, int count) {
    const bool count_all = !ignore_largest_;
    Tally<Key> batch;
    for (int i = 0; i < count; ++i) {
      const uint32_t if_counted = -static_cast<uint32_t>(count_all | (keys[i] != kMaxKey<Key>));
      batch.count = greater(batch.count, counts[i] & if_counted);
    }
    if (batch.count == 0 || batch.count < best_.count) return;
    for (int i = 0; i < count; ++i) {
      const auto if_best = static_cast<Key>(-static_cast<Key>(counts[i] == batch.count));
      batch.key =
          lesser(batch.key, static_cast<Key>((keys[i] & if_best) | (kMaxKey<Key> & ~if_best)));
    }
    best_ = better_tally(best_, batch);
  }

  bool ignore_largest_;
  uint32_t size_ = 0;
  Tally<Key> best_;
  Buffer<Slot> slots_;
};

}  // namespace thops::cpu::THOPS_ISA
