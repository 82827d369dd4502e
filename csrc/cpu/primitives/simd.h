#pragma once

#include <cstdint>
#include <cstring>
#include <utility>

#ifdef __SSE2__
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#include "core/base/arithmetic.h"
#include "core/base/math/lanes.h"
#include "core/base/unroll.h"

// Compiler vectors of the widest size that this file's instruction set has. Unlike at::vec they
// cover every integer width on every instruction set, the baseline included, and they work with
// the operators that the scalar code in core/ uses.
namespace thops::cpu::THOPS_ISA {

#if defined(__AVX512F__)
inline constexpr int kVectorBytes = 64;
inline constexpr int kVectorRegisters = 32;
#elif defined(__AVX2__)
inline constexpr int kVectorBytes = 32;
inline constexpr int kVectorRegisters = 16;
#elif defined(__aarch64__)
inline constexpr int kVectorBytes = 16;
inline constexpr int kVectorRegisters = 32;
#else
inline constexpr int kVectorBytes = 16;
inline constexpr int kVectorRegisters = 16;
#endif

// An x86 intrinsic for a whole vector.
#if defined(__AVX512F__)
#define THOPS_WIDEST(name) _mm512_##name
#elif defined(__AVX2__)
#define THOPS_WIDEST(name) _mm256_##name
#endif

template <class T, int Bytes>
struct VectorOf {
  typedef T type __attribute__((vector_size(Bytes)));  // NOLINT(modernize-use-using): GCC needs it
};

template <class T, int Bytes = kVectorBytes>
using Vector = typename VectorOf<T, Bytes>::type;

template <class T>
inline constexpr int kLanes = kVectorBytes / sizeof(T);

// The signed integer as wide as an element. Code that only moves elements is compiled for these.
template <class T>
using BitsOf =
    std::conditional_t<sizeof(T) <= 2, std::conditional_t<sizeof(T) == 1, int8_t, int16_t>,
                       std::conditional_t<sizeof(T) == 4, int32_t, int64_t>>;

template <class T, int Bytes = kVectorBytes>
THOPS_INLINE Vector<T, Bytes> load(const T* source) {
  Vector<T, Bytes> vector;
  std::memcpy(&vector, source, Bytes);
  return vector;
}

template <class V>
THOPS_INLINE void store(void* target, V vector) {
  std::memcpy(target, &vector, sizeof(V));
}

template <class T>
THOPS_INLINE Vector<T> broadcast(T value) {
  return value - Vector<T>{};  // subtracting keeps the sign of -0.0
}

// 0, 1, 2 and so on.
template <class T>
THOPS_INLINE Vector<T> lane_numbers() {
  return []<int... Lane>(std::integer_sequence<int, Lane...>) THOPS_INLINE_LAMBDA {
    return Vector<T>{static_cast<T>(Lane)...};
  }
  (std::make_integer_sequence<int, kLanes<T>>{});
}

// The given lanes of a and b, where those of b are numbered after those of a.
template <int... Lane, class V>
THOPS_INLINE V shuffle(V a, V b) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, Lane...);
#else
  return __builtin_shuffle(a, b, decltype(a < b){Lane...});
#endif
}

// Lane i of the result is lane i ^ Distance.
template <int Distance, class V>
THOPS_INLINE V swap_lanes(V vector) {
  return [&]<int... Lane>(std::integer_sequence<int, Lane...>) THOPS_INLINE_LAMBDA {
    return shuffle<(Lane ^ Distance)...>(vector, vector);
  }
  (std::make_integer_sequence<int, sizeof(V) / sizeof(vector[0])>{});
}

template <class V>
THOPS_INLINE auto smallest_lane(V vector) {
  constexpr int kCount = sizeof(V) / sizeof(vector[0]);
  unroll<ceil_log2(kCount)>([&](auto step) THOPS_INLINE_LAMBDA {
    vector = lesser(vector, swap_lanes<(kCount / 2 >> step)>(vector));
  });
  return vector[0];
}

using portable::any_lane;
using portable::fused_multiply_add;

inline constexpr int kCacheLineBytes = 64;

// Room for `count` elements in an odd number of cache lines. Rows that lie so far apart fall in
// different sets of the cache.
template <class T>
constexpr int64_t in_odd_lines(int64_t count) {
  constexpr int64_t kLine = kCacheLineBytes / sizeof(T);
  return (ceil_div(count, kLine) | 1) * kLine;
}

// An address for a prefetch, which need not be valid.
THOPS_INLINE const void* address_past(const void* address, int64_t bytes) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): a pointer may not leave its array
  return reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(address) + bytes);
}

// Asks for the line `bytes` past an address. It goes to L2, where it does not crowd out what is
// being worked on.
THOPS_INLINE void prefetch(const void* address, int64_t bytes) {
  __builtin_prefetch(address_past(address, bytes), 0, 2);
}

// How far ahead of a sequential read to prefetch. The hardware stops at the end of each page.
inline constexpr int kPrefetchBytes = 4096;

// For a read that goes on at unit stride, which will soon want the line in L1.
THOPS_INLINE void prefetch_ahead(const void* address) {
  __builtin_prefetch(address_past(address, kPrefetchBytes));
}

// Calls visit(i, addresses[i]) for i below `count`, for loops that store to those addresses.
// Virtual machines often forbid a load to pass a store whose address is still unknown. Loading the
// addresses in batches keeps each from waiting for the one before.
template <class Address, class Count, class Visit>
THOPS_INLINE void for_each_address(const Address* addresses, Count count, Visit visit) {
  constexpr int kBatch = 8;
  Count i = 0;
  for (; i + kBatch <= count; i += kBatch) {
    Address batch[kBatch];
    unroll<kBatch>([&](auto k) THOPS_INLINE_LAMBDA { batch[k] = addresses[i + k]; });
    unroll<kBatch>([&](auto k) THOPS_INLINE_LAMBDA { visit(i + k, batch[k]); });
  }
  for (; i < count; ++i) visit(i, addresses[i]);
}

// The element of `table` at each lane's index, for unsigned integers of 32 or 64 bits.
template <class Word>
THOPS_INLINE Vector<Word> gather(const Word* table, Vector<Word> indices) {
#ifdef __AVX512F__
  return Vector<Word>(sizeof(Word) == 4 ? _mm512_i32gather_epi32(__m512i(indices), table, 4)
                                        : _mm512_i64gather_epi64(__m512i(indices), table, 8));
#else
  // AVX2's instruction is no faster than this on most processors.
  Vector<Word> words{};
  for (int lane = 0; lane < kLanes<Word>; ++lane) words[lane] = table[indices[lane]];
  return words;
#endif
}

}  // namespace thops::cpu::THOPS_ISA
