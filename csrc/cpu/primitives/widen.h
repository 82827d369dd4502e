#pragma once

#include <type_traits>

#include "core/base/float_formats.h"
#include "cpu/primitives/simd.h"

// Loads that convert narrow elements to a full vector of wider ones. The x86 cases are spelled out
// because GCC turns the generic conversions into halves or scalars where one instruction exists.
namespace thops::cpu::THOPS_ISA {

#if defined(__AVX512F__)
#define THOPS_WIDEST(name) _mm512_##name
#elif defined(__AVX2__)
#define THOPS_WIDEST(name) _mm256_##name
#endif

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
#endif

template <class Value, class Element>
THOPS_INLINE Vector<Value> load_widened(const Element* source) {
  constexpr int kCount = kLanes<Value>;
  constexpr int kBytes = kCount * sizeof(Element);
  using Floats = Vector<float, 4 * kCount>;
  using Words = Vector<uint32_t, 4 * kCount>;
  using Result = Vector<Value>;
  if constexpr (std::is_same_v<Value, Element>) {
    return load(source);
#ifdef THOPS_WIDEST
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
  alignas(64) Element padded[kLanes<Element>] = {};
#ifdef __AVX512F__
  store(padded, _mm512_maskz_loadu_epi8(_bzhi_u64(~0ULL, count * sizeof(Element)), source));
#else
  std::memcpy(padded, source, count * sizeof(Element));
#endif
  return load_widened<Value>(padded);
}

#undef THOPS_WIDEST

}  // namespace thops::cpu::THOPS_ISA
