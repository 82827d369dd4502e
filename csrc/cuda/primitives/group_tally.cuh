#pragma once

#include <cstdint>

namespace thops::cuda {

// Adds up the counters of a group of blocks, round after round, in a cooperative launch.
class GroupTally {
  // Counters take turns. While one set is read and the next is filled, the third is cleared.
  static constexpr int kSets = 3;
  // The count of arrivals has a sector to itself.
  static constexpr int kHeaderWords = 8;

 public:
  // Of zeroed memory, for each group.
  __host__ __device__ static constexpr int64_t words_for(int counters) {
    return kHeaderWords + kSets * counters;
  }

  __device__ GroupTally(uint32_t* memory, int counters, uint32_t blocks)
      : memory_(memory), counters_(counters), blocks_(blocks) {}

  // Waits for all blocks, and returns the totals, which must be read past L1. The group then also
  // sees what else its blocks wrote before.
  __device__ const uint32_t* add(const uint32_t* counts, uint32_t round,
                                 bool is_first_block) const {
    uint32_t* totals = set(round);
#pragma unroll 1
    for (int i = threadIdx.x; i < counters_; i += blockDim.x) {
      if (counts[i] != 0) atomicAdd(totals + i, counts[i]);
    }
    __syncthreads();
    if (threadIdx.x == 0) {
      __threadfence();
      atomicAdd(memory_, 1);
      while (*static_cast<volatile uint32_t*>(memory_) < (round + 1) * blocks_) __nanosleep(20);
      __threadfence();
    }
    __syncthreads();
    if (is_first_block) {
#pragma unroll 1
      for (int i = threadIdx.x; i < counters_; i += blockDim.x) set(round + 2)[i] = 0;
    }
    return totals;
  }

 private:
  __device__ uint32_t* set(uint32_t round) const {
    return memory_ + kHeaderWords + round % kSets * counters_;
  }

  uint32_t* memory_;
  int counters_;
  uint32_t blocks_;
};

}  // namespace thops::cuda
