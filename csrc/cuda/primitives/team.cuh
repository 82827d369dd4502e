#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "cuda/primitives/shared_arena.cuh"

namespace thops::cuda {

__device__ inline int bit_width(uint32_t value) {
  return 32 - __clz(value);
}

__device__ inline int bit_width(uint64_t value) {
  return 64 - __clzll(value);
}

template <class T>
__device__ __forceinline__ T shuffle_xor(T value, int lane_mask) {
  uint32_t words[(sizeof(T) + 3) / 4] = {};
  memcpy(words, &value, sizeof(T));
#pragma unroll
  for (uint32_t& word : words) word = __shfl_xor_sync(kAllLanes, word, lane_mask);
  memcpy(&value, words, sizeof(T));
  return value;
}

// The threads that share one slice: a power of two within a warp, or any number of whole warps. The
// size is a run-time value, so one kernel keeps the work per thread even across all lengths. All
// teams of a block call the members together.
struct Team {
  int size;
  int rank;    // this thread within the team
  int number;  // the team within the block

  __device__ explicit Team(int log_size)
      : size(1 << log_size), rank(threadIdx.x & (size - 1)), number(threadIdx.x >> log_size) {}

  __device__ Team(int size, int number)
      : size(size), rank(threadIdx.x - number * size), number(number) {}

  __device__ static Team whole_block() { return {static_cast<int>(blockDim.x), 0}; }

  __device__ void sync() const {
    if (size <= kWarpSize) {
      __syncwarp();
    } else {
      __syncthreads();
    }
  }

  // Whether `condition` holds in any thread that synchronises with this one. Loops that contain a
  // sync or a reduction must run until this is false.
  __device__ bool any_neighbour(bool condition) const {
    return size <= kWarpSize ? __any_sync(kAllLanes, condition) : __syncthreads_or(condition);
  }

  // Every member gets the result. `combine` must not depend on order, nor on repeats.
  template <class T, class Combine>
  __device__ T reduce(T value, Combine combine) const {
    value = reduce_lanes(value, size, combine);
    if (size <= kWarpSize) return value;
    __shared__ alignas(T) unsigned char storage[kWarpSize * sizeof(T)];
    T* by_warp = reinterpret_cast<T*>(storage);
    const int warps = size / kWarpSize;
    if (rank % kWarpSize == 0) by_warp[threadIdx.x / kWarpSize] = value;
    __syncthreads();
    value = by_warp[number * warps + lesser(rank % kWarpSize, warps - 1)];
    __syncthreads();
    // Lanes past the team's warps hold copies, which only a sum would notice.
    if constexpr (std::is_same_v<Combine, Add>) {
      if (rank % kWarpSize >= warps) value = 0;
    }
    return reduce_lanes(value, kWarpSize, combine);
  }

  template <class T>
  __device__ T min(T value) const {
    return reduce(value, Min{});
  }

  template <class T>
  __device__ T max(T value) const {
    return reduce(value, Max{});
  }

  template <class T>
  __device__ T sum(T value) const {
    return reduce(value, Add{});
  }

  // A sum with one barrier instead of two, for a series of calls whose `turn` alternates between 0
  // and 1.
  __device__ __forceinline__ uint32_t sum_in_turn(uint32_t value, int turn) const {
    value = reduce_lanes(value, size, Add{});
    if (size <= kWarpSize) return value;
    __shared__ uint32_t by_warp[2][kWarpSize];
    const int warps = size / kWarpSize;
    const int lane = threadIdx.x % kWarpSize;
    if (lane == 0) by_warp[turn][threadIdx.x / kWarpSize] = value;
    __syncthreads();
    return reduce_lanes(lane < warps ? by_warp[turn][number * warps + lane] : 0, kWarpSize, Add{});
  }

  // The sum of `value` over the members before this one.
  __device__ uint32_t sum_before(uint32_t value) const {
    const int lane = rank % kWarpSize;
    uint32_t through = value;
#pragma unroll
    for (int step = 1; step < kWarpSize; step *= 2) {
      if (step >= size) break;
      const uint32_t earlier = __shfl_up_sync(kAllLanes, through, step);
      if (lane >= step) through += earlier;
    }
    if (size <= kWarpSize) return through - value;
    __shared__ uint32_t by_warp[kWarpSize];
    if (lane == kWarpSize - 1) by_warp[threadIdx.x / kWarpSize] = through;
    __syncthreads();
    const uint32_t earlier =
        lane < rank / kWarpSize ? by_warp[number * (size / kWarpSize) + lane] : 0;
    __syncthreads();
    return through - value + reduce_lanes(earlier, kWarpSize, Add{});
  }

 private:
  struct Min {
    template <class T>
    __device__ T operator()(T a, T b) const {
      return lesser(a, b);
    }
  };
  struct Max {
    template <class T>
    __device__ T operator()(T a, T b) const {
      return greater(a, b);
    }
  };
  struct Add {
    template <class T>
    __device__ T operator()(T a, T b) const {
      return a + b;
    }
  };

  // Since Ampere, one instruction reduces a warp's 32-bit integers.
  template <class T, class Combine>
  static constexpr bool kHasInstruction =
#if __CUDA_ARCH__ >= 800
      std::is_integral_v<T> && sizeof(T) == 4 &&
      (std::is_same_v<Combine, Min> || std::is_same_v<Combine, Max> ||
       std::is_same_v<Combine, Add>);
#else
      false;
#endif

  template <class T, class Combine>
  __device__ __forceinline__ static T reduce_lanes(T value, int lanes, Combine combine) {
#if __CUDA_ARCH__ >= 800
    if constexpr (kHasInstruction<T, Combine>) {
      if (lanes >= kWarpSize) {
        if (std::is_same_v<Combine, Min>) return __reduce_min_sync(kAllLanes, value);
        if (std::is_same_v<Combine, Max>) return __reduce_max_sync(kAllLanes, value);
        return __reduce_add_sync(kAllLanes, value);
      }
    }
#endif
#pragma unroll
    for (int step = 1; step < kWarpSize; step *= 2) {
      if (step >= lanes) break;
      value = combine(value, shuffle_xor(value, step));
    }
    return value;
  }
};

}  // namespace thops::cuda
