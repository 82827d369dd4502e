#pragma once

#include "core/scans/rules.h"
#include "cuda/primitives/shared_arena.cuh"
#include "cuda/scans/tile_shape.h"

// Takes a tile's elements between global and shared memory, in whichever way each side is laid out.
namespace thops::cuda {

template <class Cell>
class ScanTile {
 public:
  int64_t first_slice;
  int64_t number;  // along its slices
  int slices;      // that exist
  int length;      // of each of those
  int64_t lowest;  // position

  // The gaps put the runs of neighbouring threads in different banks.
  THOPS_INLINE static uint32_t spread(uint32_t place) {
    return place + place / (128 / sizeof(Cell));
  }

  THOPS_INLINE static int capacity(const ScanShape& shape) {
    return static_cast<int>(spread(shape.slices.value() * shape.pitch));
  }

  // Tiles of the same number come together, so those that one waits for have long started.
  __device__ ScanTile(const ScanProblem& problem, const ScanShape& shape, uint32_t block,
                      Cell* cells)
      : problem_(problem), shape_(shape), cells_(cells) {
    const SlicePlan& plan = problem.input.plan;
    first_slice = int64_t{shape.groups.split(block)} * shape.slices.value();
    number = block;
    slices = static_cast<int>(lesser<int64_t>(plan.slices - first_slice, shape.slices.value()));
    const int64_t first_step = number * shape.runs.value() * kScanRadix;
    length = static_cast<int>(
        lesser<int64_t>(plan.length - first_step, shape.runs.value() * kScanRadix));
    lowest = problem.is_reversed ? plan.length - first_step - length : first_step;
  }

  __device__ __forceinline__ Cell& at(uint32_t place) const { return cells_[spread(place)]; }

  // No barrier follows.
  __device__ __forceinline__ void load() const {
    const Share share = share_of<false>(shape_.input_walk);
    with_element_type<Cell, false>(problem_.input.dtype, [&](auto type) {
      const auto* source = static_cast<const decltype(type)*>(problem_.input.data) + share.offset;
      decltype(type) elements[kScanRadix];
#pragma unroll
      for (int i = 0; i < kScanRadix; ++i, source += share.stride) {
        if (i * share.step < share.left) elements[i] = *source;
      }
#pragma unroll
      for (int i = 0; i < kScanRadix; ++i) {
        if (i * share.step < share.left)
          at(share.place + i * share.step) = value_of<Cell>(elements[i]);
      }
    });
  }

  // Starts with a barrier. Each element is narrow(its cell).
  template <class Element, class Narrow>
  __device__ __forceinline__ void store(Element* output, Narrow narrow) const {
    const Share share = share_of<true>(shape_.output_walk);
    __syncthreads();
    output += share.offset;
#pragma unroll
    for (int i = 0; i < kScanRadix; ++i, output += share.stride) {
      if (i * share.step < share.left) *output = narrow(at(share.place + i * share.step));
    }
  }

 private:
  // A thread's elements are `step` apart in the tile, and end `left` places after its first.
  struct Share {
    int64_t offset;
    int64_t stride;
    int place;
    int step;
    int left;
  };

  template <bool IsOutput>
  __device__ __forceinline__ Share share_of(Walk walk) const {
    const SlicePlan& plan = problem_.input.plan;
    const int thread = threadIdx.x;
    const int threads = blockDim.x;
    if (walk == Walk::Flat)
      return {first_slice * length + thread, threads, thread, threads, slices * length - thread};
    uint32_t slower = thread;
    const uint32_t faster = (walk == Walk::Across ? shape_.slices : shape_.runs).split(slower);
    const int slice = walk == Walk::Across ? faster : slower;
    const int first = walk == Walk::Across ? slower : faster;
    const int step = shape_.runs.value();
    const SliceOffsets start = plan.locate(first_slice + lesser(slice, slices - 1));
    const int64_t stride = IsOutput ? plan.output_step : plan.stride;
    return {(IsOutput ? start.output : start.input) + (lowest + first) * stride, step * stride,
            slice * shape_.pitch + first, step,
            slice < slices && first < step ? length - first : 0};
  }

  const ScanProblem& problem_;
  const ScanShape& shape_;
  Cell* cells_;
};

}  // namespace thops::cuda
