#pragma once

#include <algorithm>
#include <array>
#include <cstring>

#include "core/base/float_formats.h"
#include "cpu/primitives/lane_masks.h"

namespace thops::cpu::THOPS_ISA {

// A histogram in vectors: for each digit, how many are at most that. A rank's digit is then the
// first whose count passes it.
template <int Digits, class Count = int16_t>
struct CumulativeCounts {
  static constexpr int kBytes = lesser<int>(kVectorBytes, Digits * sizeof(Count));
  static constexpr int kParts = Digits * sizeof(Count) / kBytes;
  using Part = Vector<Count, kBytes>;

  // These go one at a time. GCC would copy them all in pieces of 16 bytes, and a wider load of such
  // pieces has to wait until they reach the cache.
  Part parts[kParts];

  // Counts one in, or out.
  template <bool Adds>
  THOPS_INLINE void count(int digit) {
    unroll<kParts>([&](auto i) THOPS_INLINE_LAMBDA {
      Part one;
      std::memcpy(&one, kSteps[digit].data() + i * Digits / kParts, kBytes);
      parts[i] = Adds ? parts[i] + one : parts[i] - one;
    });
  }

  THOPS_INLINE CumulativeCounts& operator+=(const CumulativeCounts& other) {
    unroll<kParts>([&](auto i) THOPS_INLINE_LAMBDA { parts[i] += other.parts[i]; });
    return *this;
  }

  THOPS_INLINE CumulativeCounts& operator-=(const CumulativeCounts& other) {
    unroll<kParts>([&](auto i) THOPS_INLINE_LAMBDA { parts[i] -= other.parts[i]; });
    return *this;
  }

  THOPS_INLINE int digit_at(Count rank) const {
    uint64_t passes = 0;
    unroll<kParts>([&](auto i) THOPS_INLINE_LAMBDA {
      passes |= bits_above(parts[i], rank) << i * kBitsPerDigit * Digits / kParts;
    });
    return std::countr_zero(passes) / kBitsPerDigit;
  }

  THOPS_INLINE Count below(int digit) const {
    Count counts[Digits];
    unroll<kParts>([&](auto i) THOPS_INLINE_LAMBDA {
      const Part part = parts[i];
      std::memcpy(counts + i * Digits / kParts, &part, kBytes);
    });
    return static_cast<Count>(counts[(digit - 1) & (Digits - 1)] & -(digit != 0));
  }

 private:
  alignas(kCacheLineBytes) static constexpr auto kSteps = [] {
    std::array<std::array<Count, Digits>, Digits> steps{};
    for (int first = 0; first < Digits; ++first)
      std::fill(steps[first].begin() + first, steps[first].end(), 1);
    return steps;
  }();

  // AVX2 gathers a bit from each byte, and packing the lanes into bytes first would take longer.
  static constexpr int kBitsPerDigit = kBytes == 32 ? sizeof(Count) : 1;

  THOPS_INLINE static uint64_t bits_above(Part part, Count rank) {
#ifdef __AVX2__
    if constexpr (kBytes == 32)
      return static_cast<uint32_t>(_mm256_movemask_epi8(__m256i(part > rank)));
#endif
    if constexpr (kBytes != 32) return lanes_less(broadcast(rank), part);
  }
};

}  // namespace thops::cpu::THOPS_ISA
