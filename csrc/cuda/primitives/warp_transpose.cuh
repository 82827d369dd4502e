#pragma once

#include "cuda/primitives/block.h"

namespace thops::cuda {

// Bit j of lane i becomes bit i of lane j.
__device__ __forceinline__ uint32_t transposed_in_warp(uint32_t word) {
  const int lane = threadIdx.x % kWarpSize;
  word =
      __byte_perm(word, __shfl_xor_sync(kAllLanes, word, 16), (lane & 16) != 0 ? 0x3276 : 0x5410);
  word = __byte_perm(word, __shfl_xor_sync(kAllLanes, word, 8), (lane & 8) != 0 ? 0x3715 : 0x6240);
#pragma unroll
  for (int gap = 4; gap > 0; gap /= 2) {
    const uint32_t low_bits = ~0U / ((1U << gap) + 1);
    const bool is_upper = (lane & gap) != 0;
    const uint32_t other = __shfl_xor_sync(kAllLanes, word, gap);
    const uint32_t kept = is_upper ? ~low_bits : low_bits;
    word =
        (word & kept) | (__funnelshift_l(other, other, is_upper ? kWarpSize - gap : gap) & ~kept);
  }
  return word;
}

}  // namespace thops::cuda
