#pragma once

#include "core/filters/rank.h"
#include "cpu/filters/bands.h"
#include "cpu/primitives/lane_masks.h"

// Keys are as wide as their elements, so a vector holds 64 pixels of uint8.
namespace thops::cpu::THOPS_ISA {

// Between a float's bits and a signed integer of the same order, either way. That is all that a
// codec does, apart from its flip, to anything but the bits of a NaN.
template <class Key, class Bits>
THOPS_INLINE Bits mirror_negative_floats(const WindowCodec<Key>& codec, Bits bits) {
  if constexpr (sizeof(Key) == 1) return bits;
  const Key sign = codec.is_floating() ? kMinKey<Key> : 0;
  return (bits & sign) != 0 ? Bits(-(bits & kMaxKey<Key>)) : bits;
}

template <class Key, class Map>
THOPS_INLINE void map_run(const Key* source, int64_t count, Key* target, Map&& map) {
  if (count < kLanes<Key>) return store_first(target, map(load_first(source, count)), count);
  for_each_vector<Key>(
      count, [&](int64_t i) THOPS_INLINE_LAMBDA { store(target + i, map(load(source + i))); });
}

template <class Key>
void copy_run(const Key* source, int64_t count, Key* target) {
  map_run(source, count, target, [](Vector<Key> bits) THOPS_INLINE_LAMBDA { return bits; });
}

// As load_converted. Returns whether they have a -0 or a NaN.
template <class Key>
bool load_keys(Key* rows, int64_t pitch, const RankProblem& problem, WindowCodec<Key> codec,
               const Band& band, RowRun run);

// The rows of `target` are `stride` apart.
template <class Key>
void store_keys(Key* target, int64_t stride, WindowCodec<Key> codec, const Key* rows, int64_t pitch,
                int count, int width);

}  // namespace thops::cpu::THOPS_ISA
