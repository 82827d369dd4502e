#pragma once

#include "core/base/math/series.h"

namespace thops::portable {

// The angle is so many quarter turns and a rest of about an eighth of a turn at most.
template <class V>
struct Angle {
  WordsOf<V> quarters;  // in the two lowest bits
  V rest;
};

THOPS_INLINE uint64_t high_product(uint64_t a, uint64_t b) {
#ifdef __CUDA_ARCH__
  return __umul64hi(a, b);
#else
  return static_cast<uint64_t>(static_cast<unsigned __int128>(a) * b >> 64);
#endif
}

// Payne and Hanek's method, for x >= 2^20. Of the bits of 2 / pi, the earlier ones add only whole
// turns, and the later ones nothing that counts. Few calls come here, so it is kept out of line.
#ifdef __CUDACC__
__host__ __device__ __noinline__
#else
__attribute__((noinline))
#endif
    inline Angle<double>
    reduce_large_angle(double x) {
  if (x == kInfinity<double>) return {0, kNaN<double>};
  constexpr uint64_t kLeadingBit = uint64_t{1} << 52;
  const uint64_t mantissa = (words_of(x) & (kLeadingBit - 1)) | kLeadingBit;
  const int first_bit = static_cast<int>(words_of(x) >> 52) - 1013;
  uint64_t window[3];
  for (int i = 0; i < 3; ++i) {
    window[i] = word_of_two_over_pi(first_bit / 64 + i) << first_bit % 64 |
                word_of_two_over_pi(first_bit / 64 + i + 1) >> 1 >> (63 - first_bit % 64);
  }
  const uint64_t carried = high_product(mantissa, window[2]);
  const uint64_t low = mantissa * window[1] + carried;
  const uint64_t high = mantissa * window[0] + high_product(mantissa, window[1]) + (low < carried);

  // The two highest bits count quarters. The others are a signed fraction of one, here in three
  // pieces that a double holds exactly.
  const double first = static_cast<double>(static_cast<int64_t>(high << 2) >> 11) * 0x1p-53;
  const double second = static_cast<double>((high & 0x1ff) << 44 | low >> 20) * 0x1p-106;
  const double third = static_cast<double>(low & 0xfffff) * 0x1p-126;
  const Sum<double> share = exact_sum(first, second);
  const double tail = fma(share.high, kHalfPiRest<double>, (share.low + third) * kHalfPi<double>);
  return {(high + (uint64_t{1} << 61)) >> 62, fma(share.high, kHalfPi<double>, tail)};
}

// Of x >= 0.
template <class V>
THOPS_INLINE Angle<V> reduce_angle(V x) {
  const V rounded = fma(x, kTwoOverPi<V>, kRounder<V>);
  const V turns = rounded - kRounder<V>;
  Angle<V> angle{words_of(rounded), fma(turns, -kHalfPi<V>, x)};
  angle.rest = fma(turns, -kHalfPiLast<V>, fma(turns, -kHalfPiRest<V>, angle.rest));
  const auto is_large = x >= by_width<V>(0x1p20F, 0x1p40);
  if (any_lane(is_large)) [[unlikely]] {
    if constexpr (kIsScalar<V>) {
      const Angle<double> large = reduce_large_angle(x);
      angle = {static_cast<WordsOf<V>>(large.quarters), static_cast<V>(large.rest)};
    } else {
      Angle<V> lanes{};
      for (unsigned lane = 0; lane < sizeof(V) / sizeof(x[0]); ++lane) {
        const Angle<RealOf<V>> own = reduce_angle<RealOf<V>>(x[lane]);
        lanes.quarters[lane] = own.quarters;
        lanes.rest[lane] = own.rest;
      }
      angle = lanes;
    }
  }
  return angle;
}

template <class V>
THOPS_INLINE V sine_of_rest(V rest) {
  const V square = rest * rest;
  return fma(sin_series(square) * square, rest, rest);
}

template <class V>
THOPS_INLINE V cosine_of_rest(V rest) {
  const V square = rest * rest;
  return fma(cos_series(square), square, 1);
}

template <class V>
THOPS_INLINE V sine_of(Angle<V> angle) {
  const V sine = sine_of_rest(angle.rest);
  const V cosine = cosine_of_rest(angle.rest);
  const WordsOf<V> sign = (angle.quarters & 2) << (8 * sizeof(RealOf<V>) - 2);
  return flip_sign((angle.quarters & 1) == 0 ? sine : cosine, sign);
}

template <class V>
THOPS_INLINE V sin(V x) {
  return flip_sign(sine_of(reduce_angle(magnitude(x))), sign_bit(x));
}

template <class V>
THOPS_INLINE V cos(V x) {
  const Angle<V> angle = reduce_angle(magnitude(x));
  return sine_of<V>({angle.quarters + 1, angle.rest});
}

template <class V>
THOPS_INLINE V tan(V x) {
  const Angle<V> angle = reduce_angle(magnitude(x));
  const V sine = sine_of_rest(angle.rest);
  const V cosine = cosine_of_rest(angle.rest);
  const auto is_even = (angle.quarters & 1) == 0;
  return flip_sign((is_even ? sine : -cosine) / (is_even ? cosine : sine), sign_bit(x));
}

// quarters * pi / 2 + x + x * tail. The first sum is exact where it cancels.
template <class V>
THOPS_INLINE V after_quarters(V quarters, V x, V tail) {
  return fma(quarters, kHalfPi<V>, x) + fma(x, tail, quarters * kHalfPiRest<V>);
}

// The inverse sine of `sine` is sine + sine * tail. It is that of |x|, or beyond 0.5 half the
// inverse cosine of |x|.
template <class V>
struct Arc {
  V sine;
  V tail;
};

template <class V>
THOPS_INLINE Arc<V> short_arc(V size) {
  const V half_gap = fma(size, -0.5F, 0.5F);
  const V root = square_root(half_gap);
  const V square = size > 0.5F ? half_gap : size * size;
  return {size > 0.5F ? root : size, asin_series(square) * square};
}

template <class V>
THOPS_INLINE V asin(V x) {
  const V size = magnitude(x);
  const auto [sine, tail] = short_arc(size);
  const Sum<V> rough = exact_sum(splat<V>(kHalfPi<V>), sine * -2);
  const V far = rough.high + fma(sine * -2, tail, rough.low + kHalfPiRest<V>);
  return flip_sign(size > 0.5F ? far : fma(sine, tail, sine), sign_bit(x));
}

template <class V>
THOPS_INLINE V acos(V x) {
  const V size = magnitude(x);
  const auto [sine, tail] = short_arc(size);
  const V quarters = size > 0.5F ? (x < 0 ? splat<V>(2) : V{}) : splat<V>(1);
  return after_quarters(quarters, flip_sign(size > 0.5F ? sine + sine : -sine, sign_bit(x)), tail);
}

template <class V>
THOPS_INLINE V atan(V x) {
  const V size = magnitude(x);
  const V inverse = -1 / size;
  const V slope = size > 1 ? inverse : size;
  const V square = slope * slope;
  const V angle = after_quarters(size > 1 ? splat<V>(1) : V{}, slope, atan_series(square) * square);
  return flip_sign(angle, sign_bit(x));
}

template <class V>
THOPS_INLINE V atan2(V y, V x) {
  const V rise = magnitude(y);
  const V run = magnitude(x);
  const auto is_steep = rise > run;
  const V ratio = (is_steep ? -run : rise) / (is_steep ? rise : run);
  // Two zeros and two infinities have no ratio.
  const V slope = rise == run ? (rise == 0 ? V{} : splat<V>(1)) : ratio;
  const V square = slope * slope;
  const V quarters = is_steep ? splat<V>(1) : 1 - flip_sign(splat<V>(1), sign_bit(x));
  const V angle =
      after_quarters(quarters, flip_sign(slope, sign_bit(x)), atan_series(square) * square);
  return flip_sign(angle, sign_bit(y));
}

template <class V>
THOPS_INLINE V hypot(V x, V y) {
  const V a = magnitude(x);
  const V b = magnitude(y);
  const V larger = a < b ? b : a;
  const V smaller = a < b ? a : b;
  // A power of two keeps the squares in range.
  constexpr auto kLarge = by_width<V>(0x1p50F, 0x1p450);
  constexpr auto kScale = by_width<V>(0x1p90F, 0x1p600);
  const V one = splat<V>(1);
  const V in = larger > kLarge ? one / kScale : (larger < 1 / kLarge ? one * kScale : one);
  const V out = bits_as<V>(words_of(one) + words_of(one) - words_of(in));
  const V root = square_root(fma(larger * in, larger * in, (smaller * in) * (smaller * in)));
  return a == kInfinity<V> || b == kInfinity<V> ? splat<V>(kInfinity<V>) : root * out;
}

}  // namespace thops::portable
