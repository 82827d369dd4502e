#pragma once

#include "core/base/math/exponential.h"

// Logarithms, and the functions that are built on them.
namespace thops::portable {

// The argument is 2^power * (1 + fraction), where that sum lies between the roots of 1/2 and 2.
template <class V>
struct Split {
  V power;
  V fraction;
};

// Of a positive normal number that was multiplied by 2^`lift`.
template <class V>
THOPS_INLINE Split<V> split_normal(V x, V lift = V{}) {
  const WordsOf<V> one = words_of(splat<V>(1));
  const WordsOf<V> biased =
      (words_of(x) + (one - words_of(splat<V>(kRootOfHalf<V>)))) >> kMantissaBits<V>;
  const V power = bits_as<V>(biased + words_of(splat<V>(kIntegersOnly<V>))) -
                  (lift + (kIntegersOnly<V> + kExponentBias<V>));
  return {power, bits_as<V>(words_of(x) + one - (biased << kMantissaBits<V>)) - 1};
}

template <class V>
THOPS_INLINE Split<V> split_positive(V x) {
  const auto is_subnormal = x < by_width<V>(0x1p-126F, 0x1p-1022);
  return split_normal(is_subnormal ? x * kIntegersOnly<V> : x,
                      is_subnormal ? splat<V>(kMantissaBits<V>) : V{});
}

// A logarithm of x, given the `usual` result for a positive number.
template <class V>
THOPS_INLINE V or_special_logarithm(V usual, V x) {
  const V of_positive = x < kInfinity<V> ? usual : x;
  return x > 0 ? of_positive : (x == 0 ? splat<V>(-kInfinity<V>) : splat<V>(kNaN<V>));
}

template <class V>
THOPS_INLINE V log(V x) {
  const auto [power, fraction] = split_positive(x);
  const V tail = fma(fraction * fraction, log_series(fraction), power * kLn2Rest<V>);
  return or_special_logarithm(fma(power, kLn2<V>, fraction + tail), x);
}

template <class V>
THOPS_INLINE V log2(V x) {
  const auto [power, fraction] = split_positive(x);
  const V tail = fraction * fma(fraction * kLog2OfE<V>, log_series(fraction), kLog2OfERest<V>);
  return or_special_logarithm(power + fma(fraction, kLog2OfE<V>, tail), x);
}

template <class V>
THOPS_INLINE V log10(V x) {
  const auto [power, fraction] = split_positive(x);
  const V series = fma(fraction * kLog10OfE<V>, log_series(fraction), kLog10OfERest<V>);
  const V tail = fma(fraction, series, power * kLog10Of2Rest<V>);
  return or_special_logarithm(fma(power, kLog10Of2<V>, fma(fraction, kLog10OfE<V>, tail)), x);
}

// Of a positive normal number that was multiplied by 2^`lift`.
template <class V>
THOPS_INLINE V log_of_sum(Sum<V> x, V lift = V{}) {
  const auto [power, fraction] = split_normal(x.high, lift);
  // Without the factor of 4, the inverse of the largest power would be subnormal.
  const WordsOf<V> inverse = words_of(splat<V>(4)) + words_of(fraction + 1) - words_of(x.high);
  const V low = x.low * bits_as<V>(inverse) * 0.25F;
  const V whole = fraction + low;
  const V tail = fma(whole * whole, log_series(whole), fma(power, kLn2Rest<V>, low));
  return fma(power, kLn2<V>, fraction + tail);
}

template <class V>
THOPS_INLINE V log1p(V x) {
  const V sum = x + 1;
  return x == 0 ? x : or_special_logarithm(log_of_sum<V>({sum, x - (sum - 1)}), sum);
}

// Below this an odd function is its argument, and above its inverse x^2 + 1 is x^2.
template <class V>
inline constexpr auto kNegligibleSquare = by_width<V>(0x1p-12F, 0x1p-26);

// ln(x + sqrt(x^2 + Offset)) for x >= 0.
template <int Offset, class V>
THOPS_INLINE V inverse_hyperbolic(V x) {
  const V radicand = fma(x, x, Offset);
  const Sum<V> square = exact_product(x, x);
  const V radicand_low =
      Offset > 0 ? fma(x, x, 1 - radicand) : ((square.high - 1) - radicand) + square.low;
  const V root = square_root(radicand);
  const V root_low = (fma(-root, root, radicand) + radicand_low) / at_least(root + root, 0x1p-60F);
  const Sum<V> sum = Offset > 0 ? exact_sum(root, x) : exact_sum(x, root);
  const auto is_modest = x < 1 / kNegligibleSquare<V>;
  const V result = log_of_sum<V>({is_modest ? sum.high : x, is_modest ? sum.low + root_low : V{}},
                                 is_modest ? V{} : splat<V>(-1));
  return x < kInfinity<V> ? result : x;
}

template <class V>
THOPS_INLINE V asinh(V x) {
  const V size = magnitude(x);
  return size < kNegligibleSquare<V> ? x : flip_sign(inverse_hyperbolic<1>(size), sign_bit(x));
}

template <class V>
THOPS_INLINE V acosh(V x) {
  return x >= 1 ? inverse_hyperbolic<-1>(x) : splat<V>(kNaN<V>);
}

template <class V>
THOPS_INLINE V atanh(V x) {
  const V size = magnitude(x);
  const Sum<V> above = exact_sum(splat<V>(1), size);
  const Sum<V> below = exact_sum(splat<V>(1), -size);
  const V inverse = 1 / below.high;
  const V ratio = above.high * inverse;
  const V rest = fma(-ratio, below.high, above.high) + fma(-ratio, below.low, above.low);
  const V inside = log_of_sum<V>({ratio, rest * inverse}) * 0.5F;
  const V result = size < 1 ? inside : (size == 1 ? splat<V>(kInfinity<V>) : splat<V>(kNaN<V>));
  return size < kNegligibleSquare<V> ? x : flip_sign(result, sign_bit(x));
}

// ln x with ten more bits, which a power needs since it multiplies the error by up to 745.
template <class V>
THOPS_INLINE Sum<V> precise_log(V x) {
  const auto [power, fraction] = split_positive(x);
  // The logarithm of 1 + fraction is twice the inverse tanh of this ratio.
  const V inverse = 1 / (fraction + 2);
  const V ratio = fraction * inverse;
  const V ratio_low = fma(-ratio, fraction, fma(ratio, -2, fraction)) * inverse;
  const Sum<V> square = exact_product(ratio, ratio);
  const Sum<V> cube = exact_product(square.high, ratio);
  const V half = fma(cube.high, kThird<V>, ratio);
  V tail = fma(fma(square.high, square.high, square.high), ratio_low, ratio_low);
  tail = fma(fma(square.low, ratio, cube.low), kThird<V>, tail);
  tail += fma(cube.high, kThird<V>, ratio - half);
  tail = fma(fma(atanh_series(square.high), square.high, kThirdRest<V>), cube.high, tail);
  const V high = fma(power, kLn2<V>, half + half);
  const V lost = fma(half, 2, fma(power, kLn2<V>, -high));
  return exact_sum(high, fma(tail, 2, fma(power, kLn2Rest<V>, lost)));
}

template <class V>
THOPS_INLINE auto is_integer(V size) {
  return size >= kIntegersOnly<V> || (size + kIntegersOnly<V>)-kIntegersOnly<V> == size;
}

// C's rules, given the `usual` result for the magnitude of the base.
template <class V>
THOPS_INLINE V or_special_power(V usual, V x, V y) {
  const V base = magnitude(x);
  const V exponent = magnitude(y);
  const V limit = (base < 1) == (y < 0) ? splat<V>(kInfinity<V>) : V{};
  V result = x < 0 && !is_integer(exponent) ? splat<V>(kNaN<V>) : usual;
  result = base == 0 || base == kInfinity<V> || exponent == kInfinity<V> ? limit : result;
  result = is_integer(exponent) && !is_integer(exponent * 0.5F) ? flip_sign(result, sign_bit(x))
                                                                : result;
  result = is_nan(x) || is_nan(y) ? splat<V>(kNaN<V>) : result;
  return y == 0 || x == 1 || (base == 1 && exponent == kInfinity<V>) ? splat<V>(1) : result;
}

template <class V>
THOPS_INLINE V pow(V x, V y) {
  const Sum<V> logarithm = precise_log(magnitude(x));
  const Sum<V> product = exact_product(y, logarithm.high);
  const V bounded = within_exp_range(product.high);
  const Reduced<V> reduced = reduce_by_ln2<kWideBias<V>>(bounded);
  const V low = bounded == product.high ? fma(y, logarithm.low, product.low) : V{};
  // Only the last addition has an error of note, so small powers of integers come out exact.
  const Sum<V> linear = exact_sum(splat<V>(1), reduced.rest);
  const V usual =
      times_two_to_the(linear.high + (linear.low + exp_tail(reduced, low)), reduced.biased);
  const auto is_usual = x > 0 && x < kInfinity<V> && magnitude(y) < kInfinity<V>;
  return any_lane(!is_usual) ? or_special_power(usual, x, y) : usual;
}

}  // namespace thops::portable
