#pragma once

#include "cuda/primitives/slices/panels.cuh"

namespace thops::cuda {

// Compares batches of elements with bounds, in about half the instructions that their keys would
// take. An element's level rises with its value from 0 at the lowest. NaNs are left unequal and true
// bools too, and a reversed order is left to the bounds.
template <class Key>
class KeyTest {
  using Level = typename Batch<Key>::Word;
  using Wide = WideKey<Key>;
  static constexpr int kShift = Batch<Key>::kTopShift;
  static constexpr Level kTopBit = Level{1} << (8 * sizeof(Level) - 1);

 public:
  // Passes the levels below `level`, or if `inverted` is all ones, the others.
  struct Bound {
    Level level;
    uint32_t inverted;
  };

  explicit KeyTest(const KeyCodec<Key>& codec)
      : is_reversed_(codec.is_reversed()), is_bool_(codec.truth_bits != 0) {
    const bool is_float = codec.float_sign != 0;
    const bool is_unsigned = (codec.flip < 0) != is_reversed_;
    // A float that stands for its magnitude loses its sign, and any other negative is negated.
    tested_bit_ = is_float || codec.negating_sign != 0 ? kTopBit : 0;
    factor_ = codec.negating_sign != 0 ? ~Level{0} : 1;
    addend_ = is_float ? kTopBit : 0;
    lowest_key_ = is_float ? -codec.infinity : kMinKey<Key>;
    highest_key_ = is_float ? codec.infinity + 1 : is_bool_ ? kMinKey<Key> + 1 : kMaxKey<Key>;
    bias_ = is_unsigned ? 0 : -(static_cast<Level>(lowest_key_) << kShift);
  }

  __device__ __forceinline__ Level level(const Batch<Key>& batch, int i) const {
    const Level bits = batch.at_top(i);
    return ((bits & tested_bit_) != 0 ? bits * factor_ + addend_ : bits) + bias_;
  }

  // The lowest level of a NaN.
  __device__ Level nan_level() const { return level_of(highest_key_); }

  __device__ Bound before(Wide key) const { return is_reversed_ ? invert(up_to(~key)) : below(key); }
  __device__ Bound through(Wide key) const { return is_reversed_ ? invert(below(~key)) : up_to(key); }

 private:
  __device__ static Bound invert(Bound bound) { return {bound.level, ~bound.inverted}; }

  __device__ Level level_of(Wide key) const {
    const Wide clamped = lesser(greater(key, lowest_key_), highest_key_);
    return (static_cast<Level>(clamped) - static_cast<Level>(lowest_key_)) << kShift;
  }

  __device__ Bound below(Wide key) const {
    return is_bool_ && key > highest_key_ ? Bound{0, ~0U} : Bound{level_of(key), 0};
  }

  __device__ Bound up_to(Wide key) const {
    return key == kMaxKey<Key> ? Bound{0, ~0U} : below(key + 1);
  }

  bool is_reversed_;
  bool is_bool_;
  Level tested_bit_;
  Level factor_;
  Level addend_;
  Level bias_;
  Wide lowest_key_;
  Wide highest_key_;  // that has a level of its own
};

}  // namespace thops::cuda
