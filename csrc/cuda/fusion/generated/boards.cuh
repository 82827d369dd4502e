// The threads that share a slice post their entries on a board in shared memory. In a cluster each
// block has a copy, which counts the bytes that arrive. A barrier across the cluster would wait for
// every earlier store, and empty L1.
#pragma once

#include "cuda/fusion/generated/seat.cuh"

// A fast thread may post for the next step while a slow one still reads, so steps take turns.
constexpr int kTurns = kShape.has_steps != 0 ? 2 : 1;

// The counters come first in shared memory.
__device__ __forceinline__ unsigned counter_of(int round, int step) {
  return shared_address(shared_at<unsigned long long>(0) + round * kTurns + step % kTurns);
}

// A block does this first, and waits for the others' just before its first entry.
__device__ __forceinline__ void open_boards(int rounds) {
  if constexpr (kShape.cluster > 1) {
    for (int i = threadIdx.x; i < rounds * kTurns; i += kThreads) {
      asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(counter_of(i / kTurns, i))
                   : "memory");
      asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    }
    __syncwarp();
    asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
  }
}

__device__ __forceinline__ void wait_until_open(const Seat& seat) {
  if constexpr (kShape.cluster > 1) {
    if (seat.step == 0) asm volatile("barrier.cluster.wait;" ::: "memory");
  }
}

template <class State>
__device__ __forceinline__ void send(State state, State* place, int block, unsigned counter) {
  unsigned target = shared_address(place);
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(target) : "r"(block));
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(counter) : "r"(block));
  if constexpr (sizeof(State) == 4) {
    asm volatile(
        "st.async.shared::cluster.mbarrier::complete_tx::bytes.b32 [%0], %1, [%2];" ::"r"(target),
        "r"(thops::bits_as<unsigned>(state)), "r"(counter)
        : "memory");
  } else {
    unsigned long long words[sizeof(State) / 8];
    memcpy(words, &state, sizeof state);
#pragma unroll
    for (int i = 0; i < sizeof(State) / 8; ++i) {
      asm volatile(
          "st.async.shared::cluster.mbarrier::complete_tx::bytes.b64 [%0], %1, [%2];" ::"r"(target +
                                                                                            8 * i),
          "l"(words[i]), "r"(counter)
          : "memory");
    }
  }
}

// The round's reductions have `state_bytes` together.
__device__ __forceinline__ void wait_for_entries(const Seat& seat, int round, int state_bytes) {
  if constexpr (kShape.cluster > 1) {
    const unsigned counter = counter_of(round, seat.step);
    if (threadIdx.x == 0) {
      asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(counter),
                   "r"(state_bytes * kShape.tile_slices() * kShape.entries())
                   : "memory");
    }
    for (unsigned is_done = 0; is_done == 0;) {
      asm volatile(
          "{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, "
          "0, "
          "p; }"
          : "=r"(is_done)
          : "r"(counter), "r"(seat.step / kTurns % 2)
          : "memory");
    }
  } else if constexpr (kShape.uses_boards()) {
    meet();
  }
}
