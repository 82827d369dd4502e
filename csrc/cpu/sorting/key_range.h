#pragma once

#include <bit>

#include "core/base/arithmetic.h"
#include "core/primitives/ordered_key.h"

namespace thops::cpu::THOPS_ISA {

// It starts empty.
template <class Key>
struct KeyRange {
  Key low = kMaxKey<Key>;
  Key high = kMinKey<Key>;

  THOPS_INLINE void take(KeyRange other) {
    low = lesser(low, other.low);
    high = greater(high, other.high);
  }

  THOPS_INLINE uint64_t offset(Key key) const { return key_ordinal(key) - key_ordinal(low); }

  // How many bits an offset can have.
  int bits() const { return static_cast<int>(std::bit_width(offset(high))); }
};

}  // namespace thops::cpu::THOPS_ISA
