#pragma once

#include <cstdint>

#include "core/strides/slice_input.h"
#include "cuda/runtime/launch.cuh"

namespace thops::cuda {

// A block's share of the input: 2^log_slices whole slices, as rows of keys in shared memory.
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
  // Loads the block's slices, coalesced along whichever way memory runs. Rows past the last slice
  // repeat it, so that every thread can do the same work and only skip its final write.
  __device__ Tile(const KeyedSlices<Key>& input, TileShape shape, uint32_t block,
                  SharedArena& arena)
      : keys_(arena.take<Key>(shape.pitch << shape.log_slices)),
        offsets_(arena.take<SliceOffsets>(shape.slices())),
        pitch_(shape.pitch) {
    const SlicePlan& plan = input.plan;
    const int64_t first = int64_t{block} << shape.log_slices;
    rows_ = static_cast<int>(lesser<int64_t>(shape.slices(), plan.slices - first));

    const int log_readers = __ffs(blockDim.x) - 1 - shape.log_slices;  // threads per row
    const bool across = plan.interleaved();
    const int row = across ? threadIdx.x & (shape.slices() - 1) : threadIdx.x >> log_readers;
    const int start = across ? threadIdx.x >> shape.log_slices : threadIdx.x - (row << log_readers);
    const SliceOffsets at = plan.locate(first + lesser(row, rows_ - 1));
    if (start == 0) offsets_[row] = at;

    if (across || log_readers >= 2) {
      load_row(input, input.data + at.input, row, start, 1 << log_readers);
    } else {
      __syncthreads();
      load_flat(input, shape.slices());
    }
    __syncthreads();
  }

  __device__ Key* row(int number) const { return keys_ + number * pitch_; }
  __device__ bool is_real(int number) const { return number < rows_; }
  __device__ SliceOffsets offsets(int number) const { return offsets_[number]; }

 private:
  static constexpr int kLoadsInFlight = 8;

  __device__ void load_row(const KeyedSlices<Key>& input, const Key* slice, int number, int start,
                           int step) {
    const int length = static_cast<int>(input.plan.length);
    const int64_t jump = step * input.plan.stride;
    const Key* source = slice + start * input.plan.stride;
    Key* keys = row(number);
    int base = start;
    for (; base + (kLoadsInFlight - 1) * step < length; base += kLoadsInFlight * step) {
      Key bits[kLoadsInFlight];
#pragma unroll
      for (int i = 0; i < kLoadsInFlight; ++i, source += jump) bits[i] = __ldg(source);
#pragma unroll
      for (int i = 0; i < kLoadsInFlight; ++i) keys[base + i * step] = input.codec.encode(bits[i]);
    }
    if (base >= length) return;
    Key bits[kLoadsInFlight - 1];
#pragma unroll
    for (int i = 0; i < kLoadsInFlight - 1; ++i, source += jump) {
      if (base + i * step < length) bits[i] = __ldg(source);
    }
#pragma unroll
    for (int i = 0; i < kLoadsInFlight - 1; ++i) {
      if (base + i * step < length) keys[base + i * step] = input.codec.encode(bits[i]);
    }
  }

  // Too few threads per row to coalesce: walk the rows end to end instead.
  __device__ void load_flat(const KeyedSlices<Key>& input, int rows) {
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
  int rows_;
};

}  // namespace thops::cuda
