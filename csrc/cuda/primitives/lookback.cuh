#pragma once

#include <cstdint>

#include "core/base/arithmetic.h"

// A running total over the tiles of a row, in one pass. Each block publishes its tile's count, and
// adds up those of earlier tiles until it meets one that already has its total.
namespace thops::cuda {

// Blocks that number their tiles this way only ever wait for blocks that have started.
__device__ inline uint32_t take_ticket(uint32_t* tickets) {
  __shared__ uint32_t ticket;
  if (threadIdx.x == 0) ticket = atomicAdd(tickets, 1);
  __syncthreads();
  return ticket;
}

class Lookback {
 public:
  // `own` is this tile's word of zeroed memory, and `pitch` words lie between tiles. Kernels with
  // rising rounds may use the same words without clearing them.
  __device__ Lookback(uint64_t* own, int pitch, uint32_t round, uint32_t count)
      : own_(own), pitch_(pitch), is_counted_(2 * round + 1), count_(count) {}

  // This comes first, and as early as it can.
  __device__ __forceinline__ void publish() const { *own_ = uint64_t{is_counted_} << 32 | count_; }

  __device__ __forceinline__ uint32_t sum_before(uint32_t earlier_tiles) const {
    constexpr uint32_t kAtOnce = 8;
    uint32_t sum = 0;
    const volatile uint64_t* next = own_ - pitch_;
    for (uint32_t left = earlier_tiles; left > 0;) {
      uint64_t words[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) words[i] = i < left ? next[-i * pitch_] : 0;
#pragma unroll
      for (const uint64_t word : words) {
        const auto stage = static_cast<uint32_t>(word >> 32);
        if (left == 0 || stage < is_counted_) break;
        sum += static_cast<uint32_t>(word);
        left = stage == is_counted_ ? left - 1 : 0;
        next -= pitch_;
      }
    }
    *own_ = uint64_t{is_counted_ + 1} << 32 | (sum + count_);
    return sum;
  }

 private:
  volatile uint64_t* own_;  // the stage above the count
  int pitch_;
  uint32_t is_counted_;  // the stage of a tile's own count; the next is that of a total
  uint32_t count_;
};

}  // namespace thops::cuda
