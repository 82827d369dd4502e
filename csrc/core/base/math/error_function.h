#pragma once

#include "core/base/math/exponential.h"

namespace thops::portable {

// The fourth root of erfc falls so gently that a short polynomial can stand in for an exponential.
template <class V>
THOPS_INLINE V erf(V x) {
  const V size = magnitude(x);
  const V near = fma(erf_near_series(x * x), size, size);
  const V root = erf_far_series(at_most(size, by_width<V>(4, 6)) - 1.5F);
  const V square = root * root;
  const V far = fma(-square, square, 1);
  return flip_sign(size < 1 ? near : far, sign_bit(x));
}

template <class V>
THOPS_INLINE V erfc(V x) {
  const V size = at_most(magnitude(x), by_width<V>(10.125F, 27.25));
  const V divisor = size + 2;
  const V share = 2 / divisor;
  const V scaled = share * erfc_series(share - 0.5F);

  // The relative error of the share joins the exponent, times about the effect that it has.
  const V lost = fma(share * -0.5F, size - (divisor - 2), fma(share * -0.5F, divisor, 1));
  const Sum<V> square = exact_product(size, size);
  const Reduced<V> reduced = reduce_by_ln2<kWideBias<V>>(-square.high);
  const V tail = exp_tail(reduced, fma(lost, fma(share, 1.25F, 1), -square.low));
  const V result = times_two_to_the(fma(scaled, reduced.rest + tail, scaled), reduced.biased);
  return x < 0 ? 2 - result : result;
}

}  // namespace thops::portable
