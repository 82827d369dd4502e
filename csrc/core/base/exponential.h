#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "core/base/float_formats.h"

namespace thops {

// e^x for x <= 0, +inf and NaN, which is what logsumexp needs, within 3 units in the last place of
// the result. It may give 0 below `Cutoff`, by default for what is too small to matter beside 1.
// `V` is the scalar `T` or a compiler vector of it.
template <class T, int Cutoff = sizeof(T) == 4 ? -60 : -100, class V>
THOPS_INLINE V exp_of_gap(V x) {
#ifdef __CUDA_ARCH__
  if constexpr (sizeof(T) == 4) {
    return __expf(x);
  } else {
    return exp(x);
  }
#elif defined(__CUDACC__)
  return std::exp(x);  // nvcc parses host code that nothing calls
#else
  constexpr bool kIsFloat = sizeof(T) == 4;
  constexpr int kMantissaBits = kIsFloat ? 23 : 52;
  constexpr int kDegree = kIsFloat ? 6 : 12;
  constexpr T kCutoff = Cutoff;
  // Adding this leaves the nearest integer, biased as an exponent, in the mantissa's low bits.
  constexpr T kRounder = kIsFloat ? 0x1.8p23 + 127 : 0x1.8p52 + 1023;
  // ln 2 in two parts, the first short enough that its multiples are exact
  constexpr T kLn2High = 0x1.62e4p-1;
  constexpr T kLn2Low = 0x1.7f7d1cf79abcap-20;
  using Word = std::conditional_t<kIsFloat, uint32_t, uint64_t>;
  typedef Word Words __attribute__((vector_size(sizeof(V))));  // NOLINT(modernize-use-using)

  const V clamped = x < kCutoff ? V{} + kCutoff : x;
  const V rounded = clamped * T(1.4426950408889634) + kRounder;
  const V power = rounded - kRounder;
  const V rest = clamped - power * kLn2High - power * kLn2Low;

  T coefficient = 1;
  for (int n = 2; n <= kDegree; ++n) coefficient /= n;
  V series = V{} + coefficient;
#pragma GCC unroll 12
  for (int n = kDegree; n >= 1; --n) {
    coefficient = n <= 2 ? 1 : coefficient * n;
    series = series * rest + coefficient;
  }
  const V result = series * bits_as<V>(bits_as<Words>(rounded) << kMantissaBits);
  return x < kCutoff ? V{} : (x > 0 ? x : result);
#endif
}

}  // namespace thops
