#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "core/base/portability.h"

// The 16-bit float formats, without a framework's types. All conversions round to nearest even.
namespace thops {

struct Float16 {
  uint16_t bits;
};

struct BFloat16 {
  uint16_t bits;
};

// std::bit_cast, for device code and for compiler vectors too.
template <class To, class From>
THOPS_INLINE To bits_as(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

// In two steps, so that the exponent may be twice as far from 0 as a double's.
THOPS_INLINE double times_power_of_two(double number, int exponent) {
  const auto power = [](int half) {
    return bits_as<double>(static_cast<uint64_t>(half + 1023) << 52);
  };
  return number * power(exponent / 2) * power(exponent - exponent / 2);
}

// float16 bits, zero-extended in `Words`, to `Floats`: scalars or vectors. No step touches a
// subnormal float, so flushing those to zero does not change the result.
template <class Floats, class Words>
THOPS_INLINE Floats widen_float16(Words bits) {
  const Words magnitude = (bits & 0x7fffU) << 13;
  const Words exponent = magnitude & 0x0f800000U;
  const Words normal =
      magnitude + (exponent == 0x0f800000U ? Words{} + (224U << 23) : Words{} + (112U << 23));
  const Floats subnormal = bits_as<Floats>(magnitude + (113U << 23)) - 0x1p-14F;
  return bits_as<Floats>((exponent == 0 ? bits_as<Words>(subnormal) : normal) | (bits & 0x8000U)
                                                                                    << 16);
}

THOPS_INLINE float to_float(Float16 value) {
#ifdef __CUDA_ARCH__
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
  return wide;
#else
  return widen_float16<float>(uint32_t{value.bits});
#endif
}

THOPS_INLINE float to_float(BFloat16 value) {
  return bits_as<float>(uint32_t{value.bits} << 16);
}

THOPS_INLINE Float16 to_float16(float value) {
#ifdef __CUDA_ARCH__
  Float16 narrow;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(value));
  return narrow;
#else
  const auto bits = bits_as<uint32_t>(value);
  const uint32_t magnitude = bits & 0x7fffffffU;
  // Adding 0.5 leaves a float whose last place is worth 2^-24, the step of float16 subnormals.
  const uint32_t subnormal = bits_as<uint32_t>(bits_as<float>(magnitude) + 0.5F) - (126U << 23);
  const uint32_t normal = (magnitude - (112U << 23) + 0xfffU + (magnitude >> 13 & 1)) >> 13;
  const uint32_t too_large = magnitude > 0x7f800000U ? 0x7e00U : 0x7c00U;
  const uint32_t rounded = magnitude >= 143U << 23  ? too_large
                           : magnitude < 113U << 23 ? subnormal
                                                    : normal;
  return {static_cast<uint16_t>(rounded | (bits >> 16 & 0x8000U))};
#endif
}

THOPS_INLINE BFloat16 to_bfloat16(float value) {
  const auto bits = bits_as<uint32_t>(value);
  const bool is_nan = (bits & 0x7fffffffU) > 0x7f800000U;
  return {static_cast<uint16_t>(is_nan ? 0x7fc0U : (bits + 0x7fffU + (bits >> 16 & 1)) >> 16)};
}

template <class T>
inline constexpr bool kIsHalfWidthFloat = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

// static_cast that knows the 16-bit formats. A double reaches those through float, as in torch.
template <class To, class From>
THOPS_INLINE To convert(From value) {
  if constexpr (kIsHalfWidthFloat<From>) {
    return static_cast<To>(to_float(value));
  } else if constexpr (std::is_same_v<To, Float16>) {
    return to_float16(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, BFloat16>) {
    return to_bfloat16(static_cast<float>(value));
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace thops
