#pragma once

#include <cstdint>

#include "core/base/portability.h"

namespace thops {

THOPS_INLINE constexpr int64_t ceil_div(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}

THOPS_INLINE constexpr int64_t round_up(int64_t value, int64_t multiple) {
  return ceil_div(value, multiple) * multiple;
}

// The least length of a part with which `size` needs no more parts than it does with `most`.
THOPS_INLINE constexpr int64_t even_part(int64_t size, int64_t most) {
  return ceil_div(size, ceil_div(size, most));
}

// Of numbers that are not negative. 32-bit division is several times faster, on both devices.
THOPS_INLINE int64_t quotient(int64_t a, int64_t b) {
  return (a | b) <= UINT32_MAX ? static_cast<uint32_t>(a) / static_cast<uint32_t>(b) : a / b;
}

// The smallest e with 2^e >= value.
THOPS_INLINE constexpr int ceil_log2(int64_t value) {
  int exponent = 0;
  while ((int64_t{1} << exponent) < value) ++exponent;
  return exponent;
}

THOPS_INLINE constexpr int64_t ceil_pow2(int64_t value) {
  return int64_t{1} << ceil_log2(value);
}

// The largest power of two that is at most `value`, and 1 if there is none.
THOPS_INLINE constexpr int64_t floor_pow2(int64_t value) {
  return value < 1 ? 1 : ceil_pow2(value + 1) / 2;
}

// By value, unlike std::min and std::max: device code cannot bind a reference to a host constant,
// and these also work lane by lane on compiler vectors.
template <class T>
THOPS_INLINE constexpr T lesser(T a, T b) {
  return b < a ? b : a;
}

template <class T>
THOPS_INLINE constexpr T greater(T a, T b) {
  return a < b ? b : a;
}

}  // namespace thops
