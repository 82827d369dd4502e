#pragma once

#include "core/base/float_formats.h"
#include "cpu/primitives/simd.h"

namespace thops::cpu::THOPS_ISA {

// A vector of floats as Float16 or BFloat16, rounded to nearest even.
template <class Half>
THOPS_INLINE void store_rounded(Half* target, Vector<float> values) {
  using Words = Vector<uint32_t>;
  if constexpr (std::is_same_v<Half, BFloat16>) {
    const auto bits = Words(values);
    const Words rounded = (bits & 0x7fffffffU) > 0x7f800000U
                              ? Words{} + 0x7fc0U
                              : (bits + 0x7fffU + (bits >> 16 & 1)) >> 16;
    store(target, __builtin_convertvector(rounded, Vector<uint16_t, kVectorBytes / 2>));
  } else {
#if defined(__AVX512F__)
    store(target, _mm512_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
#elif defined(__AVX2__)
    store(target, _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
#elif defined(__aarch64__)
    store(target, vcvt_f16_f32(values));
#else
    for (int lane = 0; lane < kLanes<float>; ++lane) target[lane] = to_float16(values[lane]);
#endif
  }
}

// The low one or two bytes of each lane.
template <class Element>
THOPS_INLINE void store_low_bits(Element* target, Vector<int32_t> words) {
#if defined(__AVX512F__)
  if constexpr (sizeof(Element) == 1) store(target, _mm512_cvtepi32_epi8(__m512i(words)));
  if constexpr (sizeof(Element) == 2) store(target, _mm512_cvtepi32_epi16(__m512i(words)));
#elif defined(__AVX2__)
  const __m256i halves = _mm256_shuffle_epi8(
      __m256i(words), _mm256_set1_epi64x(sizeof(Element) == 1 ? 0x0c080400 : 0x0d0c090805040100));
  const __m128i low = _mm256_castsi256_si128(halves);
  const __m128i high = _mm256_extracti128_si256(halves, 1);
  if constexpr (sizeof(Element) == 1)
    _mm_storel_epi64(reinterpret_cast<__m128i*>(target), _mm_unpacklo_epi32(low, high));
  if constexpr (sizeof(Element) == 2) store(target, _mm_unpacklo_epi64(low, high));
#elif defined(__aarch64__)
  const uint8x16_t bytes = vqtbl1q_u8(uint8x16_t(words), uint8x16_t(vdupq_n_u32(0x0c080400)));
  if constexpr (sizeof(Element) == 1) store(target, uint32x4_t(bytes)[0]);
  if constexpr (sizeof(Element) == 2) store(target, vmovn_u32(uint32x4_t(words)));
#else
  store(target,
        __builtin_convertvector(words, Vector<Element, sizeof(Element) * kLanes<int32_t> >));
#endif
}

// The lanes of both vectors, which are below 256.
THOPS_INLINE Vector<uint8_t> pack_bytes(Vector<uint16_t> first, Vector<uint16_t> second) {
#ifdef THOPS_WIDEST
  // The instruction alternates between its operands every 8 bytes.
  using Register = Vector<long long>;
  const auto mixed = THOPS_WIDEST(packus_epi16)(Register(first), Register(second));
  constexpr int kHalf = kLanes<long long> / 2;
  return [=]<int... Lane>(std::integer_sequence<int, Lane...>) THOPS_INLINE_LAMBDA {
    return Vector<uint8_t>(
        shuffle<(Lane % kHalf * 2 + Lane / kHalf)...>(Register(mixed), Register(mixed)));
  }
  (std::make_integer_sequence<int, 2 * kHalf>{});
#else
  return [=]<int... Lane>(std::integer_sequence<int, Lane...>) THOPS_INLINE_LAMBDA {
    return shuffle<2 * Lane...>(Vector<uint8_t>(first), Vector<uint8_t>(second));
  }
  (std::make_integer_sequence<int, kVectorBytes>{});
#endif
}

// Any number of floats, also as they are.
template <class Float>
THOPS_INLINE void store_rounded(Float* target, const float* values, int count) {
  int done = 0;
  if constexpr (kIsHalfWidthFloat<Float>) {
    for (; done + kLanes<float> <= count; done += kLanes<float>)
      store_rounded(target + done, load(values + done));
  }
  for (; done < count; ++done) target[done] = convert<Float>(values[done]);
}

}  // namespace thops::cpu::THOPS_ISA
