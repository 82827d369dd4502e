#pragma once

#include "core/base/math/series.h"

namespace thops::portable {

// The argument is power * ln 2 + rest, where the rest is at most half of ln 2.
template <class V>
struct Reduced {
  V power;
  WordsOf<V> biased;  // has the power plus `Bias` in its low bits
  V rest;             // exact, but for the power times kLn2Rest
};

template <int Bias, class V>
THOPS_INLINE Reduced<V> reduce_by_ln2(V x) {
  const V rounded = fma(x, kLog2OfE<V>, kRounder<V> + Bias);
  const V power = rounded - (kRounder<V> + Bias);
  return {power, words_of(rounded), fma(power, -kLn2<V>, x)};
}

template <class V>
THOPS_INLINE V exp_of_rest(Reduced<V> reduced) {
  const V rest = fma(reduced.power, -kLn2Rest<V>, reduced.rest);
  return fma(fma(exp_series(rest), rest, 1), rest, 1);
}

// What e^(rest + extra) has beyond 1 + rest, for a tiny `extra`.
template <class V>
THOPS_INLINE V exp_tail(Reduced<V> reduced, V extra) {
  const V low = fma(reduced.power, -kLn2Rest<V>, extra);
  const V rest = reduced.rest + low;
  return fma(rest * rest, exp_series(rest), low);
}

// From a power plus kExponentBias. It is 0 if their sum is.
template <class V>
THOPS_INLINE V two_to_the(WordsOf<V> biased) {
  return bits_as<V>(biased << kMantissaBits<V>);
}

template <class V>
inline constexpr int kWideBias = 2 * kExponentBias<V>;

// From a power plus kWideBias. The first of two factors is exact, so a subnormal is rounded once.
template <class V>
THOPS_INLINE V times_two_to_the(V x, WordsOf<V> biased) {
  return x * two_to_the<V>(biased >> 1) * two_to_the<V>(biased - (biased >> 1));
}

// Past these e^x is 0 or infinite.
template <class V>
THOPS_INLINE V within_exp_range(V x) {
  return at_most(at_least(x, by_width<V>(-104, -746)), by_width<V>(89, 710));
}

template <class V>
THOPS_INLINE V exp(V x) {
  const Reduced<V> reduced = reduce_by_ln2<kWideBias<V>>(within_exp_range(x));
  return times_two_to_the(exp_of_rest(reduced), reduced.biased);
}

// e^x for x <= 0, in fewer steps. It is 0 for NaN, and for most results that would be subnormal.
template <class V>
THOPS_INLINE V exp_of_gap(V x) {
  const V lowest = splat<V>(by_width<V>(-88, -709));
  const Reduced<V> reduced = reduce_by_ln2<kExponentBias<V>>(x > lowest ? x : lowest);
  return exp_of_rest(reduced) * two_to_the<V>(reduced.biased);
}

// 2^64 e^-|x|, and 0 for NaN. The factor cancels in a softmax, whose subnormal results it keeps at
// the cost of exp_of_gap.
template <class V>
THOPS_INLINE V lifted_exp(V x) {
  const V lowest = splat<V>(by_width<V>(-132.4F, -753.4));
  const V gap = -magnitude(x);
  const Reduced<V> reduced = reduce_by_ln2<kExponentBias<V> + 64>(gap > lowest ? gap : lowest);
  return exp_of_rest(reduced) * two_to_the<V>(reduced.biased);
}

template <int Bias, class V>
THOPS_INLINE V exp2_of_fraction(V x, WordsOf<V>& biased) {
  const V rounded = x + (kRounder<V> + Bias);
  const V rest = x - (rounded - (kRounder<V> + Bias));
  biased = words_of(rounded);
  return fma(exp2_series(rest), rest, 1);
}

template <class V>
THOPS_INLINE V exp2(V x) {
  WordsOf<V> biased;
  x = at_most(at_least(x, by_width<V>(-151, -1076)), by_width<V>(128, 1024));
  const V mantissa = exp2_of_fraction<kWideBias<V>>(x, biased);
  return times_two_to_the(mantissa, biased);
}

// 2^x for x <= 0 and NaN, in fewer steps. It is 0 for most results that would be subnormal.
template <class V>
THOPS_INLINE V exp2_of_gap(V x) {
  WordsOf<V> biased;
  const V mantissa = exp2_of_fraction<kExponentBias<V>>(at_least(x, -kExponentBias<V>), biased);
  return mantissa * two_to_the<V>(biased);
}

template <class V>
THOPS_INLINE V expm1(V x) {
  // It works on halves, since the whole power of two overflows before the result does.
  const V bounded = at_most(at_least(x, by_width<V>(-20, -40)), by_width<V>(89, 710));
  const Reduced<V> reduced = reduce_by_ln2<kExponentBias<V> - 1>(bounded);
  const V scale = two_to_the<V>(reduced.biased);
  const V half = fma(scale, exp_tail(reduced, V{}), fma(scale, reduced.rest, scale - 0.5F));
  return magnitude(x) < 0x1p-60F ? x : half + half;
}

// 1 / (1 + e^-x), with no division.
template <class V>
THOPS_INLINE V sigmoid(V x) {
  const Reduced<V> reduced =
      reduce_by_ln2<kWideBias<V>>(at_least(-magnitude(x), by_width<V>(-104, -746)));
  const V small = times_two_to_the(exp_of_rest(reduced), reduced.biased);
  const V numerator = x < 0 ? small : splat<V>(1);
  const V inverse = fma(reciprocal_series(small), small, 1);
  const V estimate = numerator * inverse;
  return fma(fma(-estimate, small, numerator - estimate), inverse, estimate);
}

// Of x >= 0, by the addition theorem for x = power * ln 2 + rest.
template <bool IsSine, class V>
THOPS_INLINE V hyperbolic(V x) {
  const Reduced<V> reduced = reduce_by_ln2<0>(at_most(x, by_width<V>(90, 711)));
  const V low = reduced.power * -kLn2Rest<V>;
  const V rest = reduced.rest + low;
  const V square = rest * rest;
  const V odd_tail = fma(rest * square, sinh_series(square), low);
  const V even_tail = square * cosh_series(square);

  // Beyond this power e^-x has no say. What is left of it comes last, so that only the result
  // overflows.
  const WordsOf<V> modest = words_of(at_most(reduced.power, 40) + kRounder<V>);
  const V rising = two_to_the<V>(kExponentBias<V> - 1 + modest);
  const V falling = two_to_the<V>(kExponentBias<V> - 1 - modest);
  const Sum<V> own = exact_sum(rising, IsSine ? -falling : falling);
  const V other = IsSine ? rising + falling : rising - falling;
  const V tail = fma(own.high, even_tail, fma(other, odd_tail, own.low));
  return (fma(other, reduced.rest, own.high) + tail) *
         two_to_the<V>(kExponentBias<V> + reduced.biased - modest);
}

template <class V>
THOPS_INLINE V sinh(V x) {
  return flip_sign(hyperbolic<true>(magnitude(x)), sign_bit(x));
}

template <class V>
THOPS_INLINE V cosh(V x) {
  return hyperbolic<false>(magnitude(x));
}

template <class V>
THOPS_INLINE V tanh(V x) {
  const V size = magnitude(x);
  const V square = x * x;
  const V near = fma(tanh_near_series(square) * square, size, size);
  const V small = exp_of_gap(size * -2);
  const V far = fma(tanh_far_series(small), small, 1);
  return flip_sign(size >= 0.625F ? far : near, sign_bit(x));
}

}  // namespace thops::portable
