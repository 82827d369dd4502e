#pragma once

#include <bit>

#include "cpu/primitives/simd.h"

// Comparisons whose results are bits of an integer, with bit i for lane i.
namespace thops::cpu::THOPS_ISA {

#ifndef __AVX512F__
// `mask` is the result of a comparison.
template <class V>
THOPS_INLINE uint64_t lane_bits(V mask) {
  constexpr size_t kWidth = sizeof(mask[0]);
#if defined(__AVX2__)
  if (kWidth == 1) return static_cast<uint32_t>(_mm256_movemask_epi8(__m256i(mask)));
  if (kWidth == 2) {
    return _mm_movemask_epi8(_mm_packs_epi16(_mm256_castsi256_si128(__m256i(mask)),
                                             _mm256_extracti128_si256(__m256i(mask), 1)));
  }
  return kWidth == 4 ? _mm256_movemask_ps(__m256(mask)) : _mm256_movemask_pd(__m256d(mask));
#elif defined(__SSE2__)
  if (kWidth == 1) return _mm_movemask_epi8(__m128i(mask));
  if (kWidth == 2) return _mm_movemask_epi8(_mm_packs_epi16(__m128i(mask), __m128i{}));
  return kWidth == 4 ? _mm_movemask_ps(__m128(mask)) : _mm_movemask_pd(__m128d(mask));
#elif defined(__aarch64__)
  if (kWidth == 1) {
    const uint8x16_t bits = uint8x16_t(mask) & uint8x16_t(vdupq_n_u64(0x8040201008040201));
    return vaddv_u8(vget_low_u8(bits)) | vaddv_u8(vget_high_u8(bits)) << 8;
  }
  if (kWidth == 2) return vaddvq_u16(uint16x8_t(mask) & uint16x8_t{1, 2, 4, 8, 16, 32, 64, 128});
  return kWidth == 4 ? vaddvq_u32(uint32x4_t(mask) & uint32x4_t{1, 2, 4, 8})
                     : vaddvq_u64(uint64x2_t(mask) & uint64x2_t{1, 2});
#else
  uint64_t bits = 0;
  for (size_t lane = 0; lane < sizeof(V) / kWidth; ++lane)
    bits |= uint64_t{mask[lane] != 0} << lane;
  return bits;
#endif
}
#endif

// The lanes are signed integers. With AVX-512 the comparison itself gives the bits.
template <class V>
THOPS_INLINE uint64_t lanes_less(V a, V b) {
#ifdef __AVX512F__
  if (sizeof(a[0]) == 1) return _mm512_cmplt_epi8_mask(__m512i(a), __m512i(b));
  if (sizeof(a[0]) == 2) return _mm512_cmplt_epi16_mask(__m512i(a), __m512i(b));
  if (sizeof(a[0]) == 4) return _mm512_cmplt_epi32_mask(__m512i(a), __m512i(b));
  return _mm512_cmplt_epi64_mask(__m512i(a), __m512i(b));
#else
  return lane_bits(a < b);
#endif
}

template <class V>
THOPS_INLINE uint64_t lanes_equal(V a, V b) {
#ifdef __AVX512F__
  if (sizeof(a[0]) == 1) return _mm512_cmpeq_epi8_mask(__m512i(a), __m512i(b));
  if (sizeof(a[0]) == 2) return _mm512_cmpeq_epi16_mask(__m512i(a), __m512i(b));
  if (sizeof(a[0]) == 4) return _mm512_cmpeq_epi32_mask(__m512i(a), __m512i(b));
  return _mm512_cmpeq_epi64_mask(__m512i(a), __m512i(b));
#else
  return lane_bits(a == b);
#endif
}

// The lowest `count` bits, or all of them.
THOPS_INLINE uint64_t first_bits(int64_t count) {
  return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1;
}

// Calls visit(i) for each bit i that is set, from the lowest.
template <class Visit>
THOPS_INLINE void for_each_bit(uint64_t bits, Visit visit) {
  for (; bits != 0; bits &= bits - 1) visit(std::countr_zero(bits));
}

// A vector of the first `count` elements, or of all that fit. The other lanes are 0.
template <class T>
THOPS_INLINE Vector<T> load_first(const T* source, int64_t count) {
#ifdef __AVX512F__
  return Vector<T>(_mm512_maskz_loadu_epi8(first_bits(count * sizeof(T)), source));
#else
  if (count >= kLanes<T>) return load(source);
  Vector<T> first{};
  std::memcpy(&first, source, count * sizeof(T));
  return first;
#endif
}

// The first `count` lanes, which must be fewer than all.
template <class T>
THOPS_INLINE void store_first(T* target, Vector<T> lanes, int64_t count) {
#ifdef __AVX512F__
  _mm512_mask_storeu_epi8(target, first_bits(count * sizeof(T)), __m512i(lanes));
#else
  std::memcpy(target, &lanes, count * sizeof(T));
#endif
}

}  // namespace thops::cpu::THOPS_ISA
