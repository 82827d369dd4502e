#pragma once

#include <type_traits>

#include "core/primitives/ordered_key.h"
#include "cpu/primitives/lane_masks.h"

// KeyCodec's decode and bits_of, for vectors.
namespace thops::cpu::THOPS_ISA {

template <class Key>
THOPS_INLINE Vector<Key> decode_lanes(KeyCodec<Key> codec, Vector<Key> keys) {
  const Vector<Key> number = keys ^ codec.flip;
  const auto negated = Vector<Key>(-Vector<std::make_unsigned_t<Key>>(number));
  return (number & codec.float_sign) != 0 ? negated | codec.float_sign : number;
}

// The original bits of the first `count` lanes. element(lane) is asked for zeros and NaNs alone.
template <class Key, class Element>
THOPS_INLINE Vector<Key> restore_bits(KeyCodec<Key> codec, Vector<Key> keys, int64_t count,
                                      Element element) {
  const Vector<Key> bits = decode_lanes(codec, keys);
  if (codec.float_sign == 0) return bits;
  const uint64_t lossy =
      (lanes_equal(keys, broadcast(codec.flip)) | lanes_equal(keys, broadcast(codec.nan_key()))) &
      first_bits(count);
  if (lossy == 0) return bits;
  alignas(64) Key lanes[kLanes<Key>];
  store(lanes, bits);
  for_each_bit(lossy, [&](int lane)
                          THOPS_INLINE_LAMBDA { lanes[lane] = element(lane) & codec.result_bits; });
  return load(lanes);
}

}  // namespace thops::cpu::THOPS_ISA
