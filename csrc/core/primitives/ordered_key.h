#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

#include "core/base/dtype.h"
#include "core/base/portability.h"

namespace thops {

template <class Key>
inline constexpr Key kMinKey = std::numeric_limits<Key>::min();
template <class Key>
inline constexpr Key kMaxKey = std::numeric_limits<Key>::max();

// For kernels that gain nothing from narrow keys: a GPU's registers are 32 bits wide, and a CPU
// packs only 32- and 64-bit lanes cheaply.
template <class Key>
using WideKey = std::conditional_t<sizeof(Key) == 8, int64_t, int32_t>;

// Maps an element's bits to a signed integer, its key, whose order is the library's order: -0 and
// +0 share a key, and every NaN has the largest. Keys are signed because SSE2 and AVX2 compare
// only signed lanes. The dtype is data, not a template argument, so one kernel serves each width.
template <class Key>
struct KeyCodec {
  Key float_sign = 0;           // the sign bit of a float; 0 for integers
  Key infinity = kMaxKey<Key>;  // larger magnitudes are NaN
  Key flip = 0;                 // bits inverted last: the top one if unsigned, all if descending
  Key truth_bits = 0;           // all the bits of a bool; 0 for other dtypes
  Key magnitude_bits = -1;      // all but the sign of a float
  Key negating_sign = 0;        // the bit, if any, that makes the key minus those bits
  Key result_bits = -1;         // the bits of a float that a result keeps

  // A Key wider than the dtype takes the element's bits at its top.
  constexpr explicit KeyCodec(DType dtype) {
    if (is_unsigned(dtype)) flip = kMinKey<Key>;
    if (dtype == DType::Bool) truth_bits = -1;
    if (is_floating(dtype)) {
      float_sign = negating_sign = kMinKey<Key>;
      magnitude_bits = kMaxKey<Key>;
      infinity = static_cast<Key>(infinity_bits(dtype) << 8 * (sizeof(Key) - width_of(dtype)));
    }
  }

  // Makes each element stand for its absolute value. As in torch, that of the lowest integer is
  // itself. This comes before reverse().
  void take_magnitudes() {
    if (float_sign != 0) {
      negating_sign = 0;
      result_bits = magnitude_bits;
    } else if (flip == 0) {
      negating_sign = kMinKey<Key>;
    }
  }

  // Makes the largest element have the smallest key.
  void reverse() { flip = static_cast<Key>(~flip); }

  THOPS_INLINE bool is_reversed() const { return (flip & 1) != 0; }

  // A 1-byte element, with every true bool as 1. `Bits` is an integer or a compiler vector.
  template <class Bits>
  THOPS_INLINE Bits canonical(Bits byte) const {
    return (byte & truth_bits) != 0 ? Bits(Bits{} + 1) : byte;
  }

  // `Bits` is Key or a compiler vector of Key.
  template <class Bits>
  THOPS_INLINE Bits encode(Bits bits, Key nan_as) const {
    if constexpr (sizeof(Key) == 1) {
      const Bits byte = canonical(bits);
      return Bits(((byte & negating_sign) != 0 ? negated(byte) : byte) ^ flip);
    }
    const Bits magnitude = bits & magnitude_bits;
    const Bits number = (bits & negating_sign) != 0 ? negated(magnitude) : magnitude;
    return magnitude > infinity ? Bits(Bits{} + nan_as) : Bits(number ^ flip);
  }

  template <class Bits>
  THOPS_INLINE Bits encode(Bits bits) const {
    return encode(bits, nan_key());
  }

  // Gives +0 for either zero and one fixed NaN for any NaN.
  THOPS_INLINE Key decode(Key key) const {
    const Key number = key ^ flip;
    return (number & float_sign) != 0 ? Key(-number | float_sign) : number;
  }

  THOPS_INLINE Key nan_key() const { return kMaxKey<Key> ^ flip; }
  THOPS_INLINE bool is_nan(Key key) const { return float_sign != 0 && key == nan_key(); }

  // The bits of element(), whose key is `key`. That is called only if the key lost some of them.
  template <class Element>
  THOPS_INLINE Key bits_of(Key key, Element element) const {
    return is_lossy(key) ? Key(element() & result_bits) : decode(key);
  }

  THOPS_INLINE bool is_lossy(Key key) const {
    return float_sign != 0 && (key == flip || key == nan_key());
  }

 private:
  // In unsigned arithmetic, where the lowest number does not overflow.
  template <class Bits>
  THOPS_INLINE static Bits negated(Bits bits) {
    using Unsigned = std::make_unsigned_t<Key>;
#ifndef __CUDACC__
    if constexpr (!std::is_integral_v<Bits>) {
      // NOLINTNEXTLINE(modernize-use-using)
      typedef Unsigned Lanes __attribute__((vector_size(sizeof(Bits))));
      return Bits(-Lanes(bits));
    } else
#endif
    {
      return static_cast<Bits>(-static_cast<Unsigned>(bits));
    }
  }

  static constexpr int64_t infinity_bits(DType dtype) {
    switch (dtype) {
      case DType::Float16:
        return 0x7c00;
      case DType::BFloat16:
        return 0x7f80;
      case DType::Float32:
        return 0x7f800000;
      default:
        return 0x7ff0000000000000;
    }
  }
};

// A key's position among all keys of its width: 0 for the smallest.
template <class Key>
THOPS_INLINE std::make_unsigned_t<Key> key_ordinal(Key key) {
  return static_cast<std::make_unsigned_t<Key>>(key ^ kMinKey<Key>);
}

template <class Key>
THOPS_INLINE Key key_at_ordinal(uint64_t ordinal) {
  return static_cast<Key>(static_cast<Key>(ordinal) ^ kMinKey<Key>);
}

}  // namespace thops
