#pragma once

// NVRTC has no standard library. This file stands in for the few parts of it that the shared
// headers use, so that they serve the build and generated kernels alike.

using int8_t = signed char;
using int16_t = short;
using int32_t = int;
using int64_t = long;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned;
using uint64_t = unsigned long;

#define INT32_MAX 0x7fffffff
#define INT64_MAX 0x7fffffffffffffffL
#define UINT32_MAX 0xffffffffU
#define INFINITY __int_as_float(0x7f800000)

namespace std {

using ::fabs;
using ::fma;
using ::isfinite;
using ::isinf;
using ::isnan;
using ::rint;
using ::sqrt;

template <class A, class B>
inline constexpr bool is_same_v = false;
template <class A>
inline constexpr bool is_same_v<A, A> = true;

template <class T>
inline constexpr bool is_integral_v = requires(T value) {
  value << 1;
};

template <bool Condition, class Then, class Else>
struct conditional {
  using type = Then;
};
template <class Then, class Else>
struct conditional<false, Then, Else> {
  using type = Else;
};
template <bool Condition, class Then, class Else>
using conditional_t = typename conditional<Condition, Then, Else>::type;

template <class T>
using make_unsigned_t =
    conditional_t<sizeof(T) <= 2, conditional_t<sizeof(T) == 1, uint8_t, uint16_t>,
                  conditional_t<sizeof(T) == 4, uint32_t, uint64_t>>;

template <class T>
struct numeric_limits {
  static constexpr bool is_signed = static_cast<T>(-1) < 0;
  static constexpr T max() { return static_cast<T>(~0UL >> (64 + is_signed - 8 * sizeof(T))); }
  static constexpr T min() { return ~max(); }
};
template <>
struct numeric_limits<float> {
  static constexpr float max() { return 0x1.fffffep127F; }
  static constexpr float infinity() { return __builtin_bit_cast(float, 0x7f800000); }
  static constexpr float quiet_NaN() { return __builtin_bit_cast(float, 0x7fc00000); }
};
template <>
struct numeric_limits<double> {
  static constexpr double max() { return 0x1.fffffffffffffp1023; }
  static constexpr double infinity() { return __builtin_bit_cast(double, 0x7ff0000000000000); }
  static constexpr double quiet_NaN() { return __builtin_bit_cast(double, 0x7ff8000000000000); }
};

}  // namespace std
