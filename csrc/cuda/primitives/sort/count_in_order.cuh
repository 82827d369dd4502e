#pragma once

#include "cuda/primitives/team.cuh"

namespace thops::cuda {

inline constexpr int kRadixDigits = 256;

// Counts a digit from each lane, and returns how many like it the warp has had before. The match
// instruction would take a turn for each distinct digit.
template <int Digits = kRadixDigits>
__device__ __forceinline__ uint32_t count_in_order(uint32_t* counts, uint32_t digit) {
  uint32_t peers = kAllLanes;
#pragma unroll
  for (uint32_t bit = 1; bit < Digits; bit *= 2) {
    // The compiler would select the mask or its complement in more instructions.
    uint32_t alike;
    asm volatile(
        "{ .reg .pred p; setp.ne.u32 p, %1, 0; vote.sync.ballot.b32 %0, p, 0xffffffff; "
        "@!p not.b32 %0, %0; }"
        : "=&r"(alike)
        : "r"(digit & bit));
    peers &= alike;
  }
  const int lane = threadIdx.x % kWarpSize;
  const int last = bit_width(peers) - 1;
  const uint32_t earlier = __popc(peers & ((1U << lane) - 1));
  const uint32_t before = lane == last ? atomicAdd(counts + digit, earlier + 1) : 0;
  return __shfl_sync(kAllLanes, before, last) + earlier;
}

}  // namespace thops::cuda
