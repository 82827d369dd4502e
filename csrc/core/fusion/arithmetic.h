#pragma once

#include "core/base/math/error_function.h"
#include "core/base/math/logarithm.h"
#include "core/base/math/trigonometric.h"

#ifdef __CUDACC_RTC__
#define THOPS_LIBM(name) ::name
#else
#include <cmath>
#define THOPS_LIBM(name) std::name
#endif

// What each primitive means, for both devices. T is int, long long, unsigned long long, float or
// double.
namespace thops::fuse::arithmetic {

template <class T>
inline constexpr bool kIsFloat = static_cast<T>(0.5) != 0;

// Kernels for unsigned types must not compare with 0 or -1, which would mean something else there.
template <class T>
THOPS_INLINE bool is_negative(T a) {
  if constexpr (static_cast<T>(-1) > 0) {
    return false;
  } else {
    return a < 0;
  }
}

template <class T>
THOPS_INLINE bool is_minus_one(T a) {
  return is_negative(a) && a == static_cast<T>(-1);
}

// Integers wrap, which C++ defines only for unsigned ones.
THOPS_INLINE unsigned wrapping(int a) {
  return a;
}

THOPS_INLINE unsigned long long wrapping(long long a) {
  return a;
}

THOPS_INLINE unsigned long long wrapping(unsigned long long a) {
  return a;
}

THOPS_INLINE float wrapping(float a) {
  return a;
}

THOPS_INLINE double wrapping(double a) {
  return a;
}

template <class T>
THOPS_INLINE T add(T a, T b) {
  return wrapping(a) + wrapping(b);
}

template <class T>
THOPS_INLINE T sub(T a, T b) {
  return wrapping(a) - wrapping(b);
}

template <class T>
THOPS_INLINE T mul(T a, T b) {
  return wrapping(a) * wrapping(b);
}

template <class T>
THOPS_INLINE T neg(T a) {
  return -wrapping(a);
}

template <class T>
THOPS_INLINE T div(T a, T b) {
  return a / b;
}

template <class T>
THOPS_INLINE T abs(T a) {
  if constexpr (kIsFloat<T>) {
    return THOPS_LIBM(fabs)(a);
  } else {
    return is_negative(a) ? neg(a) : a;
  }
}

template <class T>
THOPS_INLINE int lt(T a, T b) {
  return a < b;
}

template <class T>
THOPS_INLINE int le(T a, T b) {
  return a <= b;
}

template <class T>
THOPS_INLINE int eq(T a, T b) {
  return a == b;
}

template <class T>
THOPS_INLINE int ne(T a, T b) {
  return a != b;
}

// A NaN wins, and of two zeros the first.
template <class T>
THOPS_INLINE T minimum(T a, T b) {
  return b < a || ne(b, b) != 0 ? b : a;
}

template <class T>
THOPS_INLINE T maximum(T a, T b) {
  return b > a || ne(b, b) != 0 ? b : a;
}

// An integer divided by 0 gives 0, and so does its remainder. The processor would trap on that, and
// on the least integer divided by -1.
template <class T>
THOPS_INLINE T trunc_divide(T a, T b) {
  if constexpr (kIsFloat<T>) {
    return THOPS_LIBM(trunc)(a / b);
  } else {
    return b == 0 || is_minus_one(b) ? mul(a, b) : a / b;
  }
}

template <class T>
THOPS_INLINE T fmod(T a, T b) {
  if constexpr (kIsFloat<T>) {
    return THOPS_LIBM(fmod)(a, b);
  } else {
    return b == 0 || is_minus_one(b) ? 0 : a % b;
  }
}

template <class T>
THOPS_INLINE bool floors_lower(T rest, T divisor) {
  return rest != 0 && is_negative(rest) != is_negative(divisor);
}

template <class T>
THOPS_INLINE T remainder(T a, T b) {
  const T rest = fmod(a, b);
  return floors_lower(rest, b) ? rest + b : rest;
}

template <class T>
THOPS_INLINE T floor_divide(T a, T b) {
  const T rest = fmod(a, b);
  if constexpr (kIsFloat<T>) {
    // As in Python, the quotient fits the remainder, which floor(a / b) need not.
    const T nearly = (a - rest) / b - static_cast<T>(floors_lower(rest, b));
    const T below = THOPS_LIBM(floor)(nearly);
    if (b == 0) return a / b;
    if (nearly == 0) return THOPS_LIBM(copysign)(nearly, a / b);
    return nearly - below > static_cast<T>(0.5) ? below + 1 : below;
  } else {
    return trunc_divide(a, b) - floors_lower(rest, b);
  }
}

// Like the approximate functions below, it takes vectors of floats too.
template <class T>
THOPS_INLINE T pow(T base, T exponent) {
  if constexpr (!std::is_integral_v<T>) {
    return portable::pow(base, exponent);
  } else {
    if (is_negative(exponent) && base != 1 && !is_minus_one(base)) return 0;
    T power = 1;
    for (auto bits = wrapping(exponent); bits != 0; bits >>= 1, base = mul(base, base)) {
      if ((bits & 1) != 0) power = mul(power, base);
    }
    return power;
  }
}

template <class T>
THOPS_INLINE T bitwise_and(T a, T b) {
  return a & b;
}

template <class T>
THOPS_INLINE T bitwise_or(T a, T b) {
  return a | b;
}

template <class T>
THOPS_INLINE T bitwise_xor(T a, T b) {
  return a ^ b;
}

// A negative count shifts everything out, as too large a one does.
template <class T>
THOPS_INLINE T bitwise_left_shift(T a, T count) {
  return wrapping(count) < 8 * sizeof(T) ? wrapping(a) << count : 0;
}

template <class T>
THOPS_INLINE T bitwise_right_shift(T a, T count) {
  return wrapping(count) < 8 * sizeof(T) ? a >> count : static_cast<T>(is_negative(a) ? -1 : 0);
}

template <class T>
THOPS_INLINE T where(int condition, T a, T b) {
  return condition != 0 ? a : b;
}

template <class T>
THOPS_INLINE T round(T a) {
  return THOPS_LIBM(rint)(a);
}

// Past an integer type's range, where the devices' own instructions disagree, a float gives the
// nearest end, and NaN gives 0.
template <class To, class From>
THOPS_INLINE To convert(From a) {
  if constexpr (kIsFloat<From> && sizeof(To) == 8 && static_cast<To>(-1) > 0) {
    return a >= static_cast<From>(0x1p64) ? ~To{} : static_cast<To>(a > 0 ? a : 0);
  } else if constexpr (kIsFloat<From> && !kIsFloat<To>) {
    constexpr To kMost = ~0ULL >> (65 - 8 * sizeof(To));
    constexpr From kLimit = -static_cast<From>(-kMost - 1);
    const auto inside = static_cast<To>(abs(a) < kLimit ? a : 0);
    return a >= kLimit ? kMost : a <= -kLimit ? -kMost - 1 : inside;
  } else {
    return static_cast<To>(a);
  }
}

using THOPS_LIBM(floor);
using THOPS_LIBM(ceil);
using THOPS_LIBM(trunc);
using THOPS_LIBM(sqrt);
using THOPS_LIBM(fma);
using THOPS_LIBM(copysign);

using portable::acos;
using portable::acosh;
using portable::asin;
using portable::asinh;
using portable::atan;
using portable::atan2;
using portable::atanh;
using portable::cos;
using portable::cosh;
using portable::erf;
using portable::erfc;
using portable::exp;
using portable::exp2;
using portable::expm1;
using portable::hypot;
using portable::lifted_exp;
using portable::log;
using portable::log10;
using portable::log1p;
using portable::log2;
using portable::sigmoid;
using portable::sin;
using portable::sinh;
using portable::tan;
using portable::tanh;

}  // namespace thops::fuse::arithmetic
