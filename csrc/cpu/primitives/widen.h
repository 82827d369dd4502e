#pragma once

#include <type_traits>

#include "core/base/float_formats.h"
#include "cpu/primitives/lane_masks.h"

// Loads that convert narrow elements to a full vector of wider ones. The cases are spelled out
// because GCC turns the generic conversions into halves or scalars where one instruction exists.
namespace thops::cpu::THOPS_ISA {

#ifdef THOPS_WIDEST
// The first `Bytes` bytes at `source`, in the smallest integer register that holds them.
template <int Bytes>
THOPS_INLINE auto load_register(const void* source) {
  if constexpr (Bytes == 8) {
    return _mm_loadl_epi64(static_cast<const __m128i*>(source));
  } else {
    return load<long long, Bytes>(static_cast<const long long*>(source));
  }
}
#elif defined(__aarch64__)
// The first `Bytes` bytes at `source`, in half a register.
template <int Bytes>
THOPS_INLINE uint8x8_t load_register(const void* source) {
  std::conditional_t<Bytes == 8, uint64_t, uint32_t> bits;
  static_assert(sizeof bits == Bytes);
  std::memcpy(&bits, source, Bytes);
  return vcreate_u8(bits);
}

// Floats become float, integers of 32 bits become 64, and narrower ones become 32.
template <class Element>
THOPS_INLINE auto widen_register(uint8x8_t bits) {
  using std::is_same_v;
  if constexpr (is_same_v<Element, uint8_t>) return vmovl_u16(vget_low_u16(vmovl_u8(bits)));
  if constexpr (is_same_v<Element, int8_t>)
    return vmovl_s16(vget_low_s16(vmovl_s8(int8x8_t(bits))));
  if constexpr (is_same_v<Element, uint16_t>) return vmovl_u16(uint16x4_t(bits));
  if constexpr (is_same_v<Element, int16_t>) return vmovl_s16(int16x4_t(bits));
  if constexpr (is_same_v<Element, uint32_t>) return vmovl_u32(uint32x2_t(bits));
  if constexpr (is_same_v<Element, int32_t>) return vmovl_s32(int32x2_t(bits));
  if constexpr (is_same_v<Element, Float16>) return vcvt_f32_f16(float16x4_t(bits));
  if constexpr (is_same_v<Element, BFloat16>) return float32x4_t(vshll_n_u16(uint16x4_t(bits), 16));
  if constexpr (is_same_v<Element, float>) return float32x4_t(vcombine_u8(bits, bits));
}
#endif

template <class Value, class Element>
THOPS_INLINE Vector<Value> load_widened(const Element* source) {
  constexpr int kCount = kLanes<Value>;
  constexpr int kBytes = kCount * sizeof(Element);
  using Floats [[maybe_unused]] = Vector<float, 4 * kCount>;
  using Words [[maybe_unused]] = Vector<uint32_t, 4 * kCount>;
  using Result = Vector<Value>;
  if constexpr (std::is_same_v<Value, Element>) {
    return load(source);
#ifdef THOPS_WIDEST
  } else if constexpr (std::is_same_v<Value, int16_t>) {
    return Result(THOPS_WIDEST(cvtepi8_epi16)(load_register<kBytes>(source)));
  } else if constexpr (std::is_same_v<Element, uint8_t>) {
    return Result(THOPS_WIDEST(cvtepu8_epi32)(load_register<kBytes>(source)));
  } else if constexpr (std::is_same_v<Element, int8_t>) {
    return Result(THOPS_WIDEST(cvtepi8_epi32)(load_register<kBytes>(source)));
  } else if constexpr (std::is_same_v<Element, int16_t>) {
    return Result(THOPS_WIDEST(cvtepi16_epi32)(load_register<kBytes>(source)));
  } else if constexpr (std::is_same_v<Element, uint16_t>) {
    return Result(THOPS_WIDEST(cvtepu16_epi32)(load_register<kBytes>(source)));
  } else if constexpr (std::is_same_v<Element, uint32_t>) {
    return Result(THOPS_WIDEST(cvtepu32_epi64)(load_register<kBytes>(source)));
  } else if constexpr (std::is_same_v<Element, int32_t>) {
    return Result(THOPS_WIDEST(cvtepi32_epi64)(load_register<kBytes>(source)));
  } else if constexpr (std::is_same_v<Element, float>) {
    return THOPS_WIDEST(cvtps_pd)(load<float, kBytes>(source));
  } else if constexpr (std::is_same_v<Value, float>) {
    const auto halves = load_register<kBytes>(source);
    if (std::is_same_v<Element, Float16>) return THOPS_WIDEST(cvtph_ps)(halves);
    return Floats(Words(THOPS_WIDEST(cvtepu16_epi32)(halves)) << 16);
  } else {
    const __m128i halves = load_register<kBytes>(source);
    const __m256 floats = std::is_same_v<Element, Float16>
                              ? _mm256_cvtph_ps(halves)
                              : __m256(_mm256_slli_epi32(_mm256_cvtepu16_epi32(halves), 16));
    Floats wanted;
    std::memcpy(&wanted, &floats, sizeof wanted);
    return THOPS_WIDEST(cvtps_pd)(wanted);
  }
#elif defined(__aarch64__)
  } else if constexpr (std::is_same_v<Value, int16_t>) {
    return vmovl_s8(vld1_s8(source));
  } else if constexpr (std::is_same_v<Value, double>) {
    return vcvt_f64_f32(vget_low_f32(widen_register<Element>(load_register<kBytes>(source))));
  } else {
    return Result(widen_register<Element>(load_register<kBytes>(source)));
  }
#else
  } else if constexpr (kIsHalfWidthFloat<Element>) {
    const auto bits = __builtin_convertvector(load<uint16_t, kBytes>(&source->bits), Words);
    return __builtin_convertvector(
        std::is_same_v<Element, Float16> ? widen_float16<Floats>(bits) : Floats(bits << 16),
        Result);
  } else {
    return __builtin_convertvector(load<Element, kBytes>(source), Result);
  }
#endif
}

// As load_widened, reading only the first `count` elements; the other lanes are 0.
template <class Value, class Element>
THOPS_INLINE Vector<Value> load_widened(const Element* source, int count) {
  alignas(64) Element padded[kLanes<Element>];
  store(padded, load_first(reinterpret_cast<const uint8_t*>(source), count * sizeof(Element)));
  return load_widened<Value>(padded);
}

}  // namespace thops::cpu::THOPS_ISA
