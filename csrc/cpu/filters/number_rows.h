#pragma once

#include "core/filters/numbers.h"
#include "cpu/filters/bands.h"

namespace thops::cpu::THOPS_ISA {

// As load_row. `image` is an offset into the input.
template <class Work>
void load_numbers(Work* row, const NumberImages& images, int64_t image, const Band& band, int64_t z,
                  int64_t y, Work constant);

// `offset` is into the output. It may change `row`, up to the end of a group.
template <class Work>
void store_numbers(const NumberImages& images, int64_t offset, Work* row, int count);

// As to_element<uint8_t> on each lane.
THOPS_INLINE void store_saturated(uint8_t* target, Vector<float> values) {
  // Adding 2^23 rounds, and leaves the integer in the lowest byte.
  values = values > 0 ? values : Vector<float>{};
  const auto words = Vector<uint32_t>((values < 255 ? values : broadcast(255.0F)) + 0x1p23F);
#if defined(__AVX512F__)
  store(target, _mm512_cvtepi32_epi8(__m512i(words)));
#elif defined(__AVX2__)
  const __m256i halves = _mm256_shuffle_epi8(__m256i(words), _mm256_set1_epi32(0x0c080400));
  _mm_storel_epi64(
      reinterpret_cast<__m128i*>(target),
      _mm_unpacklo_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1)));
#elif defined(__aarch64__)
  const uint8x16_t bytes = vqtbl1q_u8(uint8x16_t(words), uint8x16_t(vdupq_n_u32(0x0c080400)));
  store(target, uint32x4_t(bytes)[0]);
#else
  store(target, __builtin_convertvector(words, Vector<uint8_t, kLanes<float> >));
#endif
}

// a * b + c with one rounding. Without the instruction that is slow, but has the same bits.
template <class V>
THOPS_INLINE V fused_multiply_add(V a, V b, V c) {
  [[maybe_unused]] constexpr bool kIsFloat = sizeof(a[0]) == 4;
#if defined(__AVX512F__)
  if constexpr (kIsFloat) return _mm512_fmadd_ps(a, b, c);
  if constexpr (!kIsFloat) return _mm512_fmadd_pd(a, b, c);
#elif defined(__AVX2__)
  if constexpr (kIsFloat) return _mm256_fmadd_ps(a, b, c);
  if constexpr (!kIsFloat) return _mm256_fmadd_pd(a, b, c);
#elif defined(__aarch64__)
  if constexpr (kIsFloat) return vfmaq_f32(c, a, b);
  if constexpr (!kIsFloat) return vfmaq_f64(c, a, b);
#else
  for (size_t lane = 0; lane < sizeof(V) / sizeof(a[0]); ++lane)
    c[lane] = std::fma(a[lane], b[lane], c[lane]);
  return c;
#endif
}

}  // namespace thops::cpu::THOPS_ISA
