#pragma once

#include <cstdint>

#include "core/primitives/key_hash.h"
#include "core/strides/slice_input.h"

namespace thops {

struct ModeProblem {
  SliceInput input;
  void* values;
  int64_t* indices;
  int64_t* counts;  // null when not wanted
  bool ignore_nan;
};

// A candidate for the mode. The default loses to every real one, and is the answer for a slice
// whose elements were all ignored as NaN.
template <class Key>
struct Tally {
  uint32_t count = 0;
  Key key = kMaxKey<Key>;
};

template <class Key>
THOPS_INLINE Tally<Key> better_tally(Tally<Key> a, Tally<Key> b) {
  return b.count > a.count || (b.count == a.count && b.key < a.key) ? b : a;
}

// A ModeProblem with its key type resolved.
template <class Key>
struct ModeTask {
  KeyedSlices<Key> input;
  Key* values;
  int64_t* indices;
  int64_t* counts;
  bool ignore_nan;

  explicit ModeTask(const ModeProblem& problem)
      : input(problem.input),
        values(static_cast<Key*>(problem.values)),
        indices(problem.indices),
        counts(problem.counts),
        ignore_nan(problem.ignore_nan && is_floating(problem.input.dtype)) {}

  THOPS_INLINE bool ignores(Key key) const { return ignore_nan && key == kMaxKey<Key>; }

  THOPS_INLINE void consider(Tally<Key>& best, Key key, uint32_t count) const {
    if (count != 0 && !ignores(key)) best = better_tally(best, Tally<Key>{count, key});
  }

  THOPS_INLINE void write(SliceOffsets at, Tally<Key> best, int64_t index) const {
    values[at.output] = input.bits_at(at, index, best.key);
    indices[at.output] = index;
    if (counts != nullptr) counts[at.output] = best.count;
  }
};

// How a slice too long for one hash table is split. Each key is either hot or in one bucket. The
// hot keys are a sample of the slice in a direct-mapped table, and are counted in place. A key
// frequent enough to swell its bucket almost surely wins its hot slot, so buckets stay even.
struct KeySplit {
  uint32_t buckets;
  uint32_t hot_slots;  // a power of two
  uint32_t salt = process_salt();

  static constexpr int kSamplesPerHotSlot = 2;

  THOPS_INLINE uint32_t bins() const { return buckets + hot_slots; }
  THOPS_INLINE uint32_t samples() const { return hot_slots * kSamplesPerHotSlot; }

  template <class Key>
  THOPS_INLINE uint32_t hot_slot(Key key) const {
    return (hash_key(key, salt) >> 6) & (hot_slots - 1);
  }

  template <class Key>
  THOPS_INLINE uint32_t bucket(Key key) const {
    return scale_hash(hash_key(key, salt), buckets);
  }

  // The key's bucket, or `buckets` plus its hot slot.
  template <class Key>
  THOPS_INLINE uint32_t bin(Key key, const Key* hot_keys) const {
    const uint32_t slot = hot_slot(key);
    return hot_keys[slot] == key ? buckets + slot : bucket(key);
  }
};

}  // namespace thops
