#pragma once

#include <cstdint>

namespace thops::cuda {

// The top bit of each byte that is not 0.
__device__ __forceinline__ uint32_t nonzero_tops(uint32_t word) {
  return (((word & 0x7f7f7f7fU) + 0x7f7f7f7fU) | word) & 0x80808080U;
}

// Bit i says whether byte i is not 0.
__device__ __forceinline__ uint32_t nonzero_bytes(uint32_t word) {
  return nonzero_tops(word) * 0x00204081U >> 28;
}

__device__ __forceinline__ uint32_t nonzero_bytes(uint4 pack) {
  return nonzero_bytes(pack.x) | nonzero_bytes(pack.y) << 4 | nonzero_bytes(pack.z) << 8 |
         nonzero_bytes(pack.w) << 12;
}

}  // namespace thops::cuda
