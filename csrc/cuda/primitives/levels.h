#pragma once

#include "core/base/arithmetic.h"
#include "core/primitives/ordered_key.h"

namespace thops::cuda {

// Puts elements in the order of their keys, in half the instructions, of which most are
// multiply-adds that leave the integer pipe free. An element's level is its distance from the
// lowest value, or if it `falls` from the highest. Elements and levels are at the top of a
// register.
template <class Key>
class Levels {
 public:
  using Level = std::make_unsigned_t<WideKey<Key>>;
  static constexpr int kShift = 8 * (sizeof(Level) - sizeof(Key));

  // Whether the codec is reversed does not matter.
  Levels(const KeyCodec<Key>& codec, bool falls)
      : is_float_(codec.float_sign != 0), flip_(codec.flip) {
    constexpr Level kTopBit = Level{1} << (8 * sizeof(Level) - 1);
    constexpr Level kStep = Level{1} << kShift;
    const bool is_unsigned = (codec.flip < 0) != codec.is_reversed();
    const Level infinity = static_cast<Level>(codec.infinity) << kShift;
    factor_ = falls ? -Level{1} : 1;
    addend_ = is_float_ ? infinity : (is_unsigned ? 0 : kTopBit) - (falls ? kStep : 0);
    // A float loses its sign bit, and is then negated unless it stands for its magnitude.
    sign_ = is_float_ || codec.negating_sign != 0 ? kTopBit : 0;
    signed_factor_ = codec.negating_sign != 0 ? -factor_ : factor_;
    signed_addend_ = addend_ + (is_float_ ? kTopBit : 0);
    ceiling_ = is_float_ ? 2 * infinity + kStep : codec.truth_bits != 0 ? kStep : -kStep;
  }

  // NaNs of either sign wrap around to the top, but stay unequal. So do the bytes of true bools.
  THOPS_INLINE Level rough(Level bits) const {
    Level level = bits * factor_ + addend_;
    if ((bits & sign_) != 0) level = bits * signed_factor_ + signed_addend_;
    return level;
  }

  // Makes those equal.
  THOPS_INLINE Level merged(Level rough_level) const { return lesser(rough_level, ceiling_); }

  // Not for the magnitudes of bytes.
  THOPS_INLINE Level exact(Level bits) const {
    if constexpr (sizeof(Key) == 1) return lesser(bits, ceiling_) * factor_ + addend_;
    return merged(rough(bits));
  }

  // Undoes exact(), for a codec that is neither reversed nor of magnitudes.
  THOPS_INLINE Key key_of(Level level) const {
    if (is_float_ && level == ceiling_) return kMaxKey<Key>;
    return static_cast<Key>((level - addend_) * factor_ >> kShift) ^ flip_;
  }

 private:
  bool is_float_;
  Key flip_;
  Level factor_;
  Level addend_;
  Level sign_;
  Level signed_factor_;
  Level signed_addend_;
  Level ceiling_;
};

}  // namespace thops::cuda
