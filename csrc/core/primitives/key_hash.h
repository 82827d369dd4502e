#pragma once

#include <cstdint>

#include "core/base/portability.h"

namespace thops {

// Hashes with different salts are independent enough to be stacked: keys that one salt sent to the
// same bucket spread evenly under the next. One multiplication would not do, as it maps evenly
// spaced keys (arange, quantised floats) to evenly spaced slots that cluster at some strides.
template <class Key>
THOPS_INLINE uint32_t hash_key(Key key, uint32_t salt) {
  uint32_t mixed = 0;
  if constexpr (sizeof(Key) == 8) {
    const uint64_t wide = (static_cast<uint64_t>(key) ^ (uint64_t{salt} << 32 | salt));
    mixed = static_cast<uint32_t>(((wide ^ (wide >> 29)) * 0x9e3779b97f4a7c15ULL) >> 32);
  } else {
    mixed = (static_cast<uint32_t>(key) ^ salt) * 0x9e3779b1U;
  }
  return (mixed ^ (mixed >> 15)) * 0x85ebca6bU;
}

// Drawn once for each process, so that no input can be made to collide under it. It may steer the
// work, but never a result.
uint32_t process_salt();

// Maps a hash evenly onto [0, size) by its high bits, with no division and for any size.
THOPS_INLINE uint32_t scale_hash(uint32_t hash, uint32_t size) {
#ifdef __CUDA_ARCH__
  return __umulhi(hash, size);
#else
  return static_cast<uint32_t>((uint64_t{hash} * size) >> 32);
#endif
}

// Where to take a sample from a slice: scattered, so that periodic data cannot hide from it.
THOPS_INLINE uint32_t sample_position(uint32_t sample, int64_t length) {
  return scale_hash(hash_key(static_cast<int32_t>(sample), 0x1b873593),
                    static_cast<uint32_t>(length));
}

// The next hash to try after a collision. The sequence has full period, so it reaches every slot,
// and unlike linear probing it builds no clusters.
THOPS_INLINE uint32_t next_probe(uint32_t hash) {
  return hash * 0x2c9277b5U + 0xac564b05U;
}

}  // namespace thops
