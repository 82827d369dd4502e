#pragma once

#include <array>
#include <bit>

#include "cpu/primitives/widen.h"

namespace thops::cpu::THOPS_ISA {

#if defined(__AVX2__) && !defined(__AVX512F__)
// For each mask of lanes, the numbers of the 32-bit words in its set lanes, a byte each.
template <class Wide>
inline constexpr auto kSetLanes = [] {
  std::array<uint64_t, 1 << kLanes<Wide>> table{};
  for (size_t mask = 0; mask < table.size(); ++mask) {
    for (int word = 7; word >= 0; --word) {
      if (mask >> (word * kLanes<Wide> / 8) & 1) table[mask] = table[mask] << 8 | word;
    }
  }
  return table;
}();
#elif defined(__aarch64__)
// For each mask of lanes, the numbers of the bytes in its set lanes.
template <class Wide>
inline constexpr auto kSetLanes = [] {
  std::array<std::array<uint8_t, kVectorBytes>, 1 << kLanes<Wide>> table{};
  for (size_t mask = 0; mask < table.size(); ++mask) {
    size_t count = 0;
    for (uint8_t byte = 0; byte < kVectorBytes; ++byte) {
      if (mask >> (byte / sizeof(Wide)) & 1) table[mask][count++] = byte;
    }
  }
  return table;
}();
#endif

// Writes the lanes of `keys` for which `wanted` is set to `target`, in order, and returns their
// end. May overwrite a whole vector there.
template <class Wide>
THOPS_INLINE Wide* append_lanes(Wide* target, Vector<Wide> keys, uint64_t wanted) {
#if defined(__AVX512F__)
  // Compressing in a register: the form that stores is very slow on AMD.
  store(target, sizeof(Wide) == 4 ? _mm512_maskz_compress_epi32(wanted, __m512i(keys))
                                  : _mm512_maskz_compress_epi64(wanted, __m512i(keys)));
  return target + std::popcount(wanted);
#elif defined(__AVX2__)
  const __m256i order = _mm256_cvtepu8_epi32(load_register<8>(&kSetLanes<Wide>[wanted]));
  store(target, _mm256_permutevar8x32_epi32(__m256i(keys), order));
  return target + std::popcount(wanted);
#elif defined(__aarch64__)
  store(target, vqtbl1q_u8(uint8x16_t(keys), load(kSetLanes<Wide>[wanted].data())));
  return target + std::popcount(wanted);
#else
  unroll<kLanes<Wide>>([&](auto lane) THOPS_INLINE_LAMBDA {
    *target = keys[lane()];
    target += wanted >> lane & 1;
  });
  return target;
#endif
}

}  // namespace thops::cpu::THOPS_ISA
