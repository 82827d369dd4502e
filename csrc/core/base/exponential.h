#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "core/base/arithmetic.h"
#include "core/base/float_formats.h"

#ifdef __FMA__
#include <immintrin.h>
#endif

namespace thops {

// a * b + c, with one rounding where the processor has an instruction for that.
template <class T, class V>
THOPS_INLINE V multiply_add(V a, V b, V c) {
#ifdef __FMA__
  if constexpr (std::is_same_v<T, V>) return std::fma(a, b, c);
  if constexpr (sizeof(V) == 32 && sizeof(T) == 4) return _mm256_fmadd_ps(a, b, c);
  if constexpr (sizeof(V) == 32 && sizeof(T) == 8) return _mm256_fmadd_pd(a, b, c);
#endif
#ifdef __AVX512F__
  if constexpr (sizeof(V) == 64 && sizeof(T) == 4) return _mm512_fmadd_ps(a, b, c);
  if constexpr (sizeof(V) == 64 && sizeof(T) == 8) return _mm512_fmadd_pd(a, b, c);
#endif
  return a * b + c;
}

template <class T>
inline constexpr int kLowestCutoff = sizeof(T) == 4 ? -88 : -709;

// e^x for x <= 0 and NaN, which is what logsumexp needs, within 3 units in the last place of
// the result. It may give 0 below `Cutoff`, by default for what is too small to matter beside 1.
// `V` is the scalar `T` or a compiler vector of it.
template <class T, int Cutoff = sizeof(T) == 4 ? -60 : -100, class V>
THOPS_INLINE V exp_of_gap(V x) {
#ifdef __CUDA_ARCH__
  if constexpr (sizeof(T) == 4) {
    // __expf would take three more instructions for results that are subnormal.
    float result;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x * 1.44269504F));
    return result;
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

  const V clamped = greater(x, V{} + kCutoff);
  const V rounded = multiply_add<T>(clamped, V{} + T(1.4426950408889634), V{} + kRounder);
  const V power = rounded - kRounder;
  const V rest =
      multiply_add<T>(power, V{} - kLn2Low, multiply_add<T>(power, V{} - kLn2High, clamped));

  T coefficient = 1;
  for (int n = 2; n <= kDegree; ++n) coefficient /= n;
  V series = V{} + coefficient;
#pragma GCC unroll 12
  for (int n = kDegree; n >= 1; --n) {
    coefficient = n <= 2 ? 1 : coefficient * n;
    series = multiply_add<T>(series, rest, V{} + coefficient);
  }
  const V result = series * bits_as<V>(bits_as<Words>(rounded) << kMantissaBits);
  // At the lowest cutoff, the power of two has no bits left and is itself zero.
  if constexpr (Cutoff == kLowestCutoff<T>) return result;
  return x < kCutoff ? V{} : result;
#endif
}

// ln(1 + x) for x >= -1, within 3 units in the last place. Unlike the C library's it has no branch,
// so that a loop over many slices is vectorised.
template <class T>
THOPS_INLINE T log_of_one_plus(T x) {
#ifdef __CUDACC__
  return std::log1p(x);
#else
  constexpr bool kIsFloat = sizeof(T) == 4;
  constexpr int kMantissaBits = kIsFloat ? 23 : 52;
  using Word = std::conditional_t<kIsFloat, int32_t, int64_t>;
  // The sum is a power of two times a mantissa between the roots of 1/2 and of 2.
  const T sum = 1 + x;
  const Word bits = bits_as<Word>(std::abs(sum));
  const Word power = (bits - bits_as<Word>(T(0.7071067811865476))) >> kMantissaBits;
  const T mantissa = bits_as<T>(bits - (power << kMantissaBits));

  // The logarithm of the mantissa is twice the inverse tanh of this ratio.
  const T ratio = (mantissa - 1) / (mantissa + 1);
  const T square = ratio * ratio;
  T series = 0;
#pragma GCC unroll 10
  for (int n = kIsFloat ? 9 : 21; n >= 3; n -= 2) series = (series + T(2) / n) * square;
  const T lost_in_sum = (x - (sum - 1)) / sum;
  const T result = static_cast<int32_t>(power) * T(0.6931471805599453) +
                   (2 * ratio + (ratio * series + lost_in_sum));
  return sum == 0 ? -T(INFINITY) : sum < T(INFINITY) ? result : sum;
#endif
}

}  // namespace thops
