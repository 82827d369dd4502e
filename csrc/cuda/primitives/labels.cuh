#pragma once

#include "core/base/arithmetic.h"
#include "core/base/float_formats.h"
#include "core/primitives/ordered_key.h"

namespace thops::cuda {

inline constexpr int kLabels = 256;

// Labels are whole numbers from 0 to 254, in any dtype, which can be counted without a hash. All
// other elements are strays, and share the last label. Every byte is a label: the ordinal of its
// key.
template <class Key>
class Labeler {
 public:
  static constexpr bool kHasStrays = sizeof(Key) > 1;
  static constexpr uint32_t kStray = kLabels - 1;

  explicit Labeler(const KeyCodec<Key>& codec)
      : is_float_(codec.float_sign != 0),
        is_float16_(codec.infinity ==
                    KeyCodec<Key>(sizeof(Key) == 2 ? DType::Float16 : DType::Int8).infinity) {}

  // Calls body(label_of), where label_of(bits) suits the dtype, so that a loop tests that only
  // once. It leaves a byte as it is.
  template <class Body>
  __device__ __forceinline__ void with_function(Body body) const {
    using Unsigned = std::make_unsigned_t<Key>;
    if (!kHasStrays || !is_float_) {
      return body([](Key bits) { return static_cast<uint32_t>(lesser<Unsigned>(bits, kStray)); });
    }
    if constexpr (sizeof(Key) == 2) {
      if (is_float16_)
        return body([](Key bits) { return label_of(to_float(bits_as<Float16>(bits))); });
      body([](Key bits) { return label_of(to_float(bits_as<BFloat16>(bits))); });
    } else if constexpr (sizeof(Key) > 2) {
      using Float = std::conditional_t<sizeof(Key) == 4, float, double>;
      body([](Key bits) { return label_of(bits_as<Float>(bits)); });
    }
  }

 private:
  // The addition leaves the nearest whole number in the low bits, faster than a conversion would.
  template <class Float>
  __device__ __forceinline__ static uint32_t label_of(Float number) {
    using Word = std::conditional_t<sizeof(Float) == 4, uint32_t, uint64_t>;
    constexpr Float kRounder = sizeof(Float) == 4 ? 0x1p23 : 0x1p52;
    const Float rounded = number + kRounder;
    const Word whole = lesser<Word>(bits_as<Word>(rounded) - bits_as<Word>(kRounder), kStray);
    return rounded - kRounder == number ? static_cast<uint32_t>(whole) : kStray;
  }

  bool is_float_;
  bool is_float16_;
};

}  // namespace thops::cuda
