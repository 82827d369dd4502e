#pragma once

#include <cstdint>

#include "core/strides/slice_input.h"
#include "cuda/runtime/launch.cuh"

namespace thops::cuda {

// A block's share of the input: 2^log_slices short slices, one for each thread, as rows of keys
// in shared memory.
struct TileShape {
  int log_slices;
  int pitch;  // keys from one row to the next

  THOPS_INLINE int slices() const { return 1 << log_slices; }

  int64_t blocks(const SlicePlan& plan) const { return ceil_div(plan.slices, slices()); }

  template <class Key>
  int64_t shared_bytes() const {
    return shared_bytes_for<Key>(int64_t{pitch} * slices()) +
           shared_bytes_for<SliceOffsets>(slices());
  }
};

template <class Key>
class Tile {
 public:
  // Rows past the last slice repeat it, so that every thread can do the same work and only skip its
  // final write.
  __device__ Tile(const KeyedSlices<Key>& input, TileShape shape, uint32_t block,
                  SharedArena& arena)
      : keys_(arena.take<Key>(shape.pitch << shape.log_slices)),
        offsets_(arena.take<SliceOffsets>(shape.slices())),
        pitch_(shape.pitch) {
    const SlicePlan& plan = input.plan;
    const int64_t first = int64_t{block} << shape.log_slices;
    offsets_[threadIdx.x] = plan.locate(lesser(first + threadIdx.x, plan.slices - 1));
    __syncthreads();
    load(input, shape.slices());
    __syncthreads();
  }

  __device__ Key* row(int number) const { return keys_ + number * pitch_; }
  __device__ SliceOffsets offsets(int number) const { return offsets_[number]; }

 private:
  static constexpr int kLoadsInFlight = 8;

  // The threads walk the rows end to end, so that their loads coalesce.
  __device__ void load(const KeyedSlices<Key>& input, int rows) {
    const uint32_t length = static_cast<uint32_t>(input.plan.length);
    const uint32_t total = rows * length;
    const uint32_t reciprocal = INT32_MAX / length + 1;  // exact while total * length < 2^31
    for (uint32_t base = threadIdx.x; base < total; base += kLoadsInFlight * blockDim.x) {
      Key bits[kLoadsInFlight];
      uint32_t place[kLoadsInFlight];
#pragma unroll
      for (int i = 0; i < kLoadsInFlight; ++i) {
        const uint32_t element = base + i * blockDim.x;
        if (element >= total) break;
        const uint32_t number = __umulhi(2 * element, reciprocal);
        const uint32_t position = element - number * length;
        place[i] = number * pitch_ + position;
        bits[i] = __ldg(input.data + offsets_[number].input + position * input.plan.stride);
      }
#pragma unroll
      for (int i = 0; i < kLoadsInFlight; ++i) {
        if (base + i * blockDim.x < total) keys_[place[i]] = input.codec.encode(bits[i]);
      }
    }
  }

  Key* keys_;
  SliceOffsets* offsets_;
  int pitch_;
};

}  // namespace thops::cuda
