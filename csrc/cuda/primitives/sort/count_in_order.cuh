#pragma once

#include "cuda/primitives/team.cuh"

namespace thops::cuda {

inline constexpr int kRadixDigits = 256;

// Counts a digit from each lane, and returns how many like it the warp has had before. The match
// instruction would take a turn for each distinct digit.
__device__ __forceinline__ uint32_t count_in_order(uint32_t* counts, uint32_t digit) {
  uint32_t peers = kAllLanes;
#pragma unroll
  for (uint32_t bit = 1; bit < kRadixDigits; bit *= 2) {
    const bool is_set = (digit & bit) != 0;
    const uint32_t lanes = __ballot_sync(kAllLanes, is_set);
    peers &= is_set ? lanes : ~lanes;
  }
  const int lane = threadIdx.x % kWarpSize;
  const int last = bit_width(peers) - 1;
  const uint32_t earlier = __popc(peers & ((1U << lane) - 1));
  const uint32_t before = lane == last ? atomicAdd(counts + digit, earlier + 1) : 0;
  return __shfl_sync(kAllLanes, before, last) + earlier;
}

}  // namespace thops::cuda
