#pragma once

#include "core/primitives/ordered_key.h"
#include "cuda/primitives/bits.cuh"

namespace thops::cuda {

inline constexpr int kKeysPerPlane = 32;

// 32 keys, turned on their side: bit i of plane[j] is bit j of the ordinal of key i. One
// instruction then tests a bit of them all, so the work follows the bytes at every width. The
// turning costs two instructions a byte.
template <class Key>
struct BitPlanes {
  static constexpr int kCount = 8 * sizeof(Key);
  static constexpr int kPacks = kKeysPerPlane / kPerPack<Key>;

  uint32_t plane[kCount];

  // From consecutive elements. Returns which of them are NaN.
  __device__ __forceinline__ uint32_t load(const uint4* packs, const KeyCodec<Key>& codec) {
    uint32_t words[kCount];
#pragma unroll
    for (int i = 0; i < kPacks; ++i) {
      const uint4 pack = packs[i];
      memcpy(words + 4 * i, &pack, sizeof pack);
    }
    transpose(words);
    return encode(codec);
  }

  // From the bits of consecutive elements, as they are.
  __device__ __forceinline__ void transpose(const uint32_t (&words)[kCount]) {
    gather_bytes(words);
#pragma unroll
    for (int byte = 0; byte < sizeof(Key); ++byte) {
      exchange_bits<4, 0x0f0f0f0f>(plane + 8 * byte);
      exchange_bits<2, 0x33333333>(plane + 8 * byte);
      exchange_bits<1, 0x55555555>(plane + 8 * byte);
    }
  }

 private:
  static constexpr int kTop = kCount - 1;

  // Leaves byte b of elements i, 8 + i, 16 + i and 24 + i in plane[8 * b + i].
  __device__ __forceinline__ void gather_bytes(const uint32_t (&words)[kCount]) {
    constexpr int kQuarter = kCount / 4;
#pragma unroll
    for (int j = 0; j < kQuarter; ++j) {
      const uint32_t* of = words + j;
      const uint32_t front[] = {__byte_perm(of[0], of[kQuarter], 0x5140),
                                __byte_perm(of[0], of[kQuarter], 0x7362)};
      const uint32_t back[] = {__byte_perm(of[2 * kQuarter], of[3 * kQuarter], 0x5140),
                               __byte_perm(of[2 * kQuarter], of[3 * kQuarter], 0x7362)};
#pragma unroll
      for (int t = 0; t < 4; ++t) {
        const int byte = 4 * j + t;
        plane[8 * (byte % sizeof(Key)) + byte / sizeof(Key)] =
            __byte_perm(front[t / 2], back[t / 2], t % 2 == 0 ? 0x5410 : 0x7632);
      }
    }
  }

  // One of the three steps that transpose 8 by 8 bits, in each byte of eight words.
  template <int Gap, uint32_t LowBits>
  __device__ __forceinline__ static void exchange_bits(uint32_t* words) {
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      if ((i & Gap) != 0) continue;
      const uint32_t low = words[i];
      const uint32_t high = words[i + Gap];
      words[i] = choose_bits(LowBits, low, high << Gap);
      words[i + Gap] = choose_bits(LowBits, low >> Gap, high);
    }
  }

  __device__ __forceinline__ uint32_t any_of(int first, int end) const {
    uint32_t any = 0;
#pragma unroll
    for (int j = first; j < end; ++j) any |= plane[j];
    return any;
  }

  template <int MantissaBits>
  __device__ __forceinline__ uint32_t find_nans() const {
    uint32_t nans = any_of(0, MantissaBits);
#pragma unroll
    for (int j = MantissaBits; j < kTop; ++j) nans &= plane[j];
    return nans;
  }

  // Gives the order of KeyCodec::encode, though not its very keys.
  __device__ __forceinline__ uint32_t encode(const KeyCodec<Key>& codec) {
    const uint32_t reversed = codec.is_reversed() ? ~0U : 0;
    uint32_t largest = 0;
    uint32_t negative = 0;
    if (sizeof(Key) > 1 && codec.float_sign != 0) {
      if constexpr (sizeof(Key) == 2) {
        constexpr Key kFloat16Infinity = KeyCodec<Key>(DType::Float16).infinity;
        largest = codec.infinity == kFloat16Infinity ? find_nans<10>() : find_nans<7>();
      } else if constexpr (sizeof(Key) > 2) {
        largest = find_nans < sizeof(Key) == 4 ? 23 : 52 > ();
      }
      if (codec.negating_sign != 0) negative = plane[kTop] & any_of(0, kTop) & ~largest;
      plane[kTop] = ~negative ^ reversed;
    } else {
      if (sizeof(Key) == 1 && codec.truth_bits != 0) largest = any_of(0, kCount);
      if (codec.negating_sign != 0) negate(plane[kTop]);
      // The top bit is inverted for a signed type, and the codec's for an unsigned one.
      plane[kTop] = (plane[kTop] | largest) ^ (codec.flip < 0 ? 0 : ~0U);
    }
#pragma unroll
    for (int j = 0; j < kTop; ++j) plane[j] = (plane[j] | largest) ^ (negative ^ reversed);
    return largest;
  }

  // Two's complement inverts the bits above the lowest that is set.
  __device__ __forceinline__ void negate(uint32_t chosen) {
    uint32_t inverted = 0;
#pragma unroll
    for (uint32_t& bits : plane) {
      bits ^= inverted;
      inverted |= bits & chosen;
    }
  }
};

}  // namespace thops::cuda
