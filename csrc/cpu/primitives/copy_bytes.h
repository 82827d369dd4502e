#pragma once

#include <cstddef>

#include "core/base/arithmetic.h"
#include "cpu/primitives/simd.h"

// Copies that are too short to be worth a call to memcpy.
namespace thops::cpu::THOPS_ISA {

// `count` is from Bytes to twice that: two moves, which may overlap.
template <int Bytes>
THOPS_INLINE void copy_both_ends(std::byte* target, const std::byte* source, int64_t count) {
  std::memcpy(target, source, Bytes);
  std::memcpy(target + count - Bytes, source + count - Bytes, Bytes);
}

THOPS_INLINE void copy_vector(std::byte* target, const std::byte* source) {
  store(target, load(reinterpret_cast<const uint64_t*>(source)));
}

THOPS_INLINE void copy_bytes(std::byte* target, const std::byte* source, int64_t count) {
  if (count >= kVectorBytes) {
    const int64_t last = count - kVectorBytes;
    for (int64_t i = 0; i < last; i += kVectorBytes) {
      copy_vector(target + i, source + i);
      asm("");  // or the compiler turns the loop back into that call
    }
    return copy_vector(target + last, source + last);
  }
  if (count >= 32) return copy_both_ends<32>(target, source, count);
  if (count >= 16) return copy_both_ends<16>(target, source, count);
  if (count >= 8) return copy_both_ends<8>(target, source, count);
  if (count >= 4) return copy_both_ends<4>(target, source, count);
  if (count >= 2) return copy_both_ends<2>(target, source, count);
  if (count == 1) *target = *source;
}

// Writes whole cache lines without first reading them. Call finish_streaming before another thread
// looks.
THOPS_INLINE void stream_bytes(std::byte* target, const std::byte* source, int64_t count) {
#ifdef __SSE2__
  const int64_t head = lesser(-reinterpret_cast<intptr_t>(target) & (kCacheLineBytes - 1), count);
  const int64_t end = head + (count - head) / kCacheLineBytes * kCacheLineBytes;
  copy_bytes(target, source, head);
  for (int64_t i = head; i < end; i += kVectorBytes) {
    const auto vector = load(reinterpret_cast<const long long*>(source + i));
#if defined(__AVX512F__)
    _mm512_stream_si512(reinterpret_cast<__m512i*>(target + i), vector);
#elif defined(__AVX2__)
    _mm256_stream_si256(reinterpret_cast<__m256i*>(target + i), vector);
#else
    _mm_stream_si128(reinterpret_cast<__m128i*>(target + i), vector);
#endif
  }
  copy_bytes(target + end, source + end, count - end);
#else
  copy_bytes(target, source, count);
#endif
}

THOPS_INLINE void finish_streaming() {
#ifdef __SSE2__
  _mm_sfence();
#endif
}

// Asks for the lines of a short run, which ends before the hardware's prefetcher would start.
THOPS_INLINE void prefetch_bytes(const std::byte* start, int64_t count) {
  for (int64_t i = 0; i < count; i += kCacheLineBytes) __builtin_prefetch(start + i, 0, 2);
}

}  // namespace thops::cpu::THOPS_ISA
