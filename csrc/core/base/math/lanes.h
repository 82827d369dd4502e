#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "core/base/float_formats.h"

#ifndef __CUDACC__
#if defined(__AVX2__)
#include <immintrin.h>
#elif defined(__SSE2__)
#include <emmintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif
#endif

// The steps that the portable functions are built from. IEEE 754 or integer arithmetic fixes the
// result of each, so the functions have the same bits everywhere. `V` is float or double, or on the
// CPU a compiler vector of them. Literals end in F, since a double would widen a float beside it.
namespace thops::portable {

template <class V>
inline constexpr bool kIsScalar = std::is_same_v<V, float> || std::is_same_v<V, double>;

template <class V>
struct LanesOf {
  using Real = V;
  using Words = std::conditional_t<sizeof(V) == 4, uint32_t, uint64_t>;
};

#ifndef __CUDACC__
template <class V>
requires(!kIsScalar<V>) struct LanesOf<V> {
  using Real = std::remove_cvref_t<decltype(V{}[0])>;
  // NOLINTNEXTLINE(modernize-use-using): GCC needs it
  typedef typename LanesOf<Real>::Words Words __attribute__((vector_size(sizeof(V))));
};

// Whether any lane of a comparison's result is set.
template <class Mask>
THOPS_INLINE bool any_lane(Mask mask) {
#if defined(__AVX512F__)
  return _mm512_test_epi64_mask(__m512i(mask), __m512i(mask)) != 0;
#elif defined(__AVX2__)
  return _mm256_movemask_epi8(__m256i(mask)) != 0;
#elif defined(__SSE2__)
  return _mm_movemask_epi8(__m128i(mask)) != 0;
#elif defined(__aarch64__)
  // One pairwise step leaves the answer in 64 bits, sooner than a reduction across all lanes.
  return uint64x2_t(vpmaxq_u32(uint32x4_t(mask), uint32x4_t(mask)))[0] != 0;
#else
  return bits_as<unsigned __int128>(mask) != 0;
#endif
}
#endif

THOPS_INLINE bool any_lane(bool mask) {
  return mask;
}

template <class V>
using RealOf = typename LanesOf<V>::Real;

template <class V>
using WordsOf = typename LanesOf<V>::Words;

template <class V>
inline constexpr bool kIsSingle = sizeof(RealOf<V>) == 4;

template <class V>
THOPS_INLINE constexpr RealOf<V> by_width(float single, double twice) {
  return static_cast<RealOf<V>>(kIsSingle<V> ? single : twice);
}

template <class V>
inline constexpr int kMantissaBits = kIsSingle<V> ? 23 : 52;
template <class V>
inline constexpr int kExponentBias = kIsSingle<V> ? 127 : 1023;
template <class V>
inline constexpr auto kInfinity = std::numeric_limits<RealOf<V>>::infinity();
template <class V>
inline constexpr auto kNaN = std::numeric_limits<RealOf<V>>::quiet_NaN();

// All numbers from here on are integers.
template <class V>
inline constexpr auto kIntegersOnly = by_width<V>(0x1p23F, 0x1p52);

// Adding this leaves the nearest integer in the low bits of the mantissa.
template <class V>
inline constexpr auto kRounder = by_width<V>(0x1.8p23F, 0x1.8p52);

// A number in every lane. A `V` stays as it is.
template <class V, class Number>
THOPS_INLINE V splat(Number number) {
  if constexpr (std::is_same_v<V, Number>) {
    return number;
  } else {
    return static_cast<RealOf<V>>(number) - V{};
  }
}

template <class V>
THOPS_INLINE WordsOf<V> words_of(V x) {
  return bits_as<WordsOf<V>>(x);
}

template <class V>
THOPS_INLINE auto is_nan(V x) {
  return x != x;  // NOLINT(misc-redundant-expression): vectors have no isnan
}

template <class V>
THOPS_INLINE WordsOf<V> sign_bit(V x) {
  return words_of(x) & words_of(splat<V>(-0.0F));
}

template <class V>
THOPS_INLINE V flip_sign(V x, WordsOf<V> bit) {
  return bits_as<V>(words_of(x) ^ bit);
}

template <class V>
THOPS_INLINE V magnitude(V x) {
  if constexpr (kIsScalar<V>) {
    return std::fabs(x);
  } else {
    return bits_as<V>(words_of(x) & ~words_of(splat<V>(-0.0F)));
  }
}

// a * b + c with one rounding. Without the instruction that is slow, but has the same bits.
template <class V, class B, class C>
THOPS_INLINE V fused_multiply_add(V a, B factor, C addend) {
  const V b = splat<V>(factor);
  V c = splat<V>(addend);
  if constexpr (kIsScalar<V>) {
    return std::fma(a, b, c);
  } else {
#if defined(__AVX512F__) && !defined(__CUDACC__)
    if constexpr (kIsSingle<V>) c = _mm512_fmadd_ps(a, b, c);
    if constexpr (!kIsSingle<V>) c = _mm512_fmadd_pd(a, b, c);
#elif defined(__AVX2__) && !defined(__CUDACC__)
    if constexpr (kIsSingle<V>) c = _mm256_fmadd_ps(a, b, c);
    if constexpr (!kIsSingle<V>) c = _mm256_fmadd_pd(a, b, c);
#elif defined(__aarch64__) && !defined(__CUDACC__)
    if constexpr (kIsSingle<V>) c = vfmaq_f32(c, a, b);
    if constexpr (!kIsSingle<V>) c = vfmaq_f64(c, a, b);
#else
    for (unsigned lane = 0; lane < sizeof(V) / sizeof(a[0]); ++lane)
      c[lane] = std::fma(a[lane], b[lane], c[lane]);
#endif
    return c;
  }
}

// A short name, for formulas.
template <class V, class B, class C>
THOPS_INLINE V fma(V a, B b, C c) {
  return fused_multiply_add(a, b, c);
}

template <class V>
THOPS_INLINE V square_root(V x) {
  if constexpr (kIsScalar<V>) {
    return std::sqrt(x);
  } else {
#if defined(__AVX512F__) && !defined(__CUDACC__)
    if constexpr (kIsSingle<V>) x = _mm512_sqrt_ps(x);
    if constexpr (!kIsSingle<V>) x = _mm512_sqrt_pd(x);
#elif defined(__AVX2__) && !defined(__CUDACC__)
    if constexpr (kIsSingle<V>) x = _mm256_sqrt_ps(x);
    if constexpr (!kIsSingle<V>) x = _mm256_sqrt_pd(x);
#else
    for (unsigned lane = 0; lane < sizeof(V) / sizeof(x[0]); ++lane) x[lane] = std::sqrt(x[lane]);
#endif
    return x;
  }
}

// A NaN on either side wins. Of two zeros it may give either.
template <class V>
THOPS_INLINE V larger_or_nan(V a, V b) {
#if __CUDA_ARCH__ >= 800
  if constexpr (kIsSingle<V>) {
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
  }
#endif
  return is_nan(b) ? b : (b > a ? b : a);
}

// These two keep a NaN.
template <class V>
THOPS_INLINE V at_least(V x, RealOf<V> bound) {
#ifdef __CUDA_ARCH__
  return larger_or_nan(x, bound);
#else
  return splat<V>(bound) > x ? splat<V>(bound) : x;
#endif
}

template <class V>
THOPS_INLINE V at_most(V x, RealOf<V> bound) {
#ifdef __CUDA_ARCH__
  return -larger_or_nan(-x, -bound);
#else
  return splat<V>(bound) < x ? splat<V>(bound) : x;
#endif
}

// Horner's rule, for every `Step`-th coefficient from `First` on.
template <int First, int Step, class V, int Count>
THOPS_INLINE V horner(V x, const RealOf<V> (&coefficients)[Count]) {
  if constexpr (First + Step >= Count) {
    return splat<V>(coefficients[First]);
  } else {
    return fma(horner<First + Step, Step>(x, coefficients), x, coefficients[First]);
  }
}

// The coefficients start with the constant one. A CPU would wait for each step of a long chain, so
// the small terms form two. That would cost the large ones some accuracy.
template <int First = 0, class V, int Count>
THOPS_INLINE V polynomial(V x, const RealOf<V> (&coefficients)[Count]) {
  if constexpr (Count < 10) {
    return horner<0, 1>(x, coefficients);
  } else if constexpr (First < Count / 4) {
    return fma(polynomial<First + 1>(x, coefficients), x, coefficients[First]);
  } else {
    return fma(horner<First + 1, 2>(x * x, coefficients), x, horner<First, 2>(x * x, coefficients));
  }
}

// A number with more precision than one `V` has.
template <class V>
struct Sum {
  V high;
  V low;
};

// Exact if `larger` is zero, or has at least the exponent of `smaller`.
template <class V>
THOPS_INLINE Sum<V> exact_sum(V larger, V smaller) {
  const V sum = larger + smaller;
  return {sum, (larger - sum) + smaller};
}

template <class V>
THOPS_INLINE Sum<V> exact_product(V a, V b) {
  const V product = a * b;
  return {product, fma(a, b, -product)};
}

}  // namespace thops::portable
