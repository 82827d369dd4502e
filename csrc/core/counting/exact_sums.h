#pragma once

#include <limits>

#include "core/base/arithmetic.h"
#include "core/base/float_formats.h"

// Sums of floats that are the same in any order. A first pass finds the *scale* of each sum, from
// its largest term. The second cuts each term to a whole multiple of 2^-92 of that term's leading
// bit, and adds those as integers.
namespace thops {

// In zeroed memory. Each limb gets 31 bits of a term, and so has room for 2^32 of them.
struct ExactSum {
  static constexpr int kLimbs = 3;
  static constexpr int kLimbBits = 31;
  static constexpr uint32_t kNotFinite = 0x7ff;

  // Atomic additions take no other name for 64 bits.
  unsigned long long limbs[kLimbs];  // the highest first, in two's complement
  uint32_t scale;                    // the largest biased exponent
  uint32_t specials;                 // 1 for inf, 2 for -inf, and both for NaN

  THOPS_INLINE static uint32_t scale_of(double term) {
    return greater(static_cast<uint32_t>(bits_as<uint64_t>(term) >> 52) & kNotFinite, 1U);
  }

  THOPS_INLINE static uint32_t specials_of(double term) {
    return scale_of(term) != kNotFinite ? 0 : !(term < 0) + 2 * !(term > 0);
  }

  // Calls add(limb, amount) for each limb that the term changes.
  template <class Add>
  THOPS_INLINE static void split(double term, uint32_t scale, Add add) {
    constexpr uint64_t kLeading = uint64_t{1} << 52;
    const auto bits = bits_as<uint64_t>(term);
    const uint64_t digits = (bits & (kLeading - 1)) | ((bits << 1) >= 2 * kLeading ? kLeading : 0);
    int shift = 53 - kLimbBits + static_cast<int>(scale - scale_of(term));
    for (int limb = 0; limb < kLimbs; ++limb, shift -= kLimbBits) {
      const uint64_t moved = shift >= 0 ? digits >> lesser(shift, 63) : digits << -shift;
      const uint64_t amount = moved & ((uint64_t{1} << kLimbBits) - 1);
      if (amount != 0) add(limb, bits >> 63 != 0 ? -amount : amount);
    }
  }

  THOPS_INLINE double total() const {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    if (specials != 0)
      return specials == 3 ? std::numeric_limits<double>::quiet_NaN()
                           : (specials == 1 ? kInfinity : -kInfinity);
    // Carrying towards zero leaves the lower limbs small, so terms that cancel do so exactly.
    constexpr int64_t kUnit = int64_t{1} << kLimbBits;
    const auto low = static_cast<int64_t>(limbs[2]);
    const int64_t middle = static_cast<int64_t>(limbs[1]) + low / kUnit;
    const int64_t high = static_cast<int64_t>(limbs[0]) + middle / kUnit;
    const double sum =
        (static_cast<double>(high) * kUnit + static_cast<double>(middle % kUnit)) * kUnit +
        static_cast<double>(low % kUnit);
    return times_power_of_two(sum, static_cast<int>(scale) - 1023 - (kLimbs * kLimbBits - 1));
  }
};

}  // namespace thops
