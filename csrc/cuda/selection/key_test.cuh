#pragma once

#include "cuda/primitives/levels.h"
#include "cuda/primitives/slices/panels.cuh"

namespace thops::cuda {

// Compares batches of elements with bounds on their keys, by way of their levels.
template <class Key>
class KeyTest {
  using Level = typename Levels<Key>::Level;
  using Wide = WideKey<Key>;

 public:
  // Passes the levels below `level`, or if `inverted` is all ones, the others.
  struct Bound {
    Level level;
    uint32_t inverted;
  };

  // Levels always rise, and a reversed order is left to the bounds.
  explicit KeyTest(const KeyCodec<Key>& codec)
      : levels_(codec, /*falls=*/false),
        is_reversed_(codec.is_reversed()),
        is_bool_(codec.truth_bits != 0),
        lowest_key_(codec.float_sign != 0 ? -codec.infinity : kMinKey<Key>),
        highest_key_(codec.float_sign != 0 ? codec.infinity + 1
                     : is_bool_            ? kMinKey<Key> + 1
                                           : kMaxKey<Key>) {}

  __device__ __forceinline__ Level level(const Batch<Key>& batch, int i) const {
    return levels_.rough(batch.at_top(i));
  }

  // The lowest level of a NaN.
  __device__ Level nan_level() const { return level_of(highest_key_); }

  __device__ Bound before(Wide key) const {
    return is_reversed_ ? invert(up_to(~key)) : below(key);
  }
  __device__ Bound through(Wide key) const {
    return is_reversed_ ? invert(below(~key)) : up_to(key);
  }

 private:
  __device__ static Bound invert(Bound bound) { return {bound.level, ~bound.inverted}; }

  __device__ Level level_of(Wide key) const {
    const Wide clamped = lesser(greater(key, lowest_key_), highest_key_);
    return (static_cast<Level>(clamped) - static_cast<Level>(lowest_key_)) << Levels<Key>::kShift;
  }

  __device__ Bound below(Wide key) const {
    return is_bool_ && key > highest_key_ ? Bound{0, ~0U} : Bound{level_of(key), 0};
  }

  __device__ Bound up_to(Wide key) const {
    return key == kMaxKey<Key> ? Bound{0, ~0U} : below(key + 1);
  }

  Levels<Key> levels_;
  bool is_reversed_;
  bool is_bool_;
  Wide lowest_key_;
  Wide highest_key_;  // that has a level of its own
};

}  // namespace thops::cuda
