#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "core/layout/tuning.h"
#include "core/strides/index_map.h"
#include "core/strides/slice_plan.h"

// A permutation is a copy between two strided layouts. Everything here counts in bytes, so the
// dtype plays no part, and dims that stay together make one wider element.
namespace thops {

struct CopyPlan {
  static constexpr int kMaxDims = 63;

  int64_t run_bytes;  // contiguous on both sides: an element, or a row if the last dim stays
  int64_t bytes;
  int rank;
  BatchDim dims[kMaxDims];  // merged, and ordered by output stride from the smallest

  std::span<const BatchDim> used_dims() const { return {dims, static_cast<size_t>(rank)}; }
};

struct PermuteProblem {
  const std::byte* input;
  std::byte* output;
  const TuningTable* tuning;
  CopyPlan plan;
};

// Strides are in elements. No size is 0.
CopyPlan plan_copy(std::span<const int64_t> sizes, std::span<const int64_t> input_strides,
                   std::span<const int64_t> output_strides, int element_bytes);

// The widest access, up to 16 bytes, that every run is aligned to and a whole number of.
int aligned_width(const PermuteProblem& problem);

// The copy as a batch of matrices to transpose. Each side is several dims where those continue one
// another in memory, so that short dims still fill tiles.
struct MatrixView {
  static constexpr int kMaxSideDims = 10;

  IndexMap<kMaxSideDims> x;  // contiguous in the input
  IndexMap<kMaxSideDims> y;  // contiguous in the output
  IndexMap<kMaxCountedDims> batch;
  int access_bytes;  // the widest aligned access, up to 16 bytes, along both sides
};

// Empty unless runs are 1, 2, 4, 8 or 16 bytes, and neighbours in the input along one dim and in
// the output along another.
std::optional<MatrixView> view_as_matrices(const PermuteProblem& problem);

// The copy as a batch of images whose 2 to 4 channels are interleaved on one side only.
struct ChannelView {
  int channels;
  bool to_planes;
  int64_t plane_bytes;
  int64_t plane_stride;
  IndexMap<kMaxCountedDims> batch;
  bool is_aligned;  // to 16 bytes, in every plane and image
};

// Empty unless runs are 1, 2, 4 or 8 bytes and planes have `min_plane_bytes` or more.
std::optional<ChannelView> view_as_channels(const PermuteProblem& problem, int64_t min_plane_bytes);

// Any copy, as equal boxes that are long in the input and in the output. Where boxes do not divide
// a dim, the last is moved back to end with it. A few bytes are then written twice, with the same
// value, and no kernel needs a test for edges.
class BoxView {
 public:
  // Boxes hold up to `max_units` units of `unit_bytes`, which divides a run. Their contiguous
  // parts are about `write_bias` times as long in the output as in the input.
  BoxView(const CopyPlan& plan, int unit_bytes, int64_t max_units, int write_bias);

  // The dims of one box in the output's order, with the units of a run first even if there is one.
  std::span<const BatchDim> box_dims() const { return {box_, static_cast<size_t>(box_rank_)}; }
  int64_t units() const { return units_; }

  class Origins {
   public:
    THOPS_INLINE uint32_t count() const { return count_; }

    THOPS_INLINE Offsets locate(uint32_t box) const {
      Offsets at{0, 0};
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
      for (int dim = 0; dim < rank_; ++dim) {
        const Axis& axis = axes_[dim];
        const auto start = static_cast<int64_t>(uint64_t{axis.boxes.split(box)} * axis.extent);
        const int64_t position = lesser(start, axis.last_start);
        at.input += position * axis.input_stride;
        at.output += position * axis.output_stride;
      }
      return at;
    }

   private:
    friend BoxView;

    struct Axis {
      Divisor boxes;
      uint32_t extent;
      int64_t last_start;
      int64_t input_stride;
      int64_t output_stride;
    };

    uint32_t count_ = 1;
    int rank_ = 0;
    Axis axes_[kMaxCountedDims];
  };

  const Origins& origins() const {
    return origins_;
  }

 private:
  int64_t units_ = 1;
  int box_rank_ = 0;
  BatchDim box_[CopyPlan::kMaxDims + 1];
  Origins origins_;
};

// Calls `body` with `bytes`, which is 1, 2, 4, 8 or 16, as a compile-time constant.
template <class Body>
void with_width(int64_t bytes, Body body) {
  switch (bytes) {
    case 1:
      return body(std::integral_constant<int, 1>{});
    case 2:
      return body(std::integral_constant<int, 2>{});
    case 4:
      return body(std::integral_constant<int, 4>{});
    case 8:
      return body(std::integral_constant<int, 8>{});
    default:
      return body(std::integral_constant<int, 16>{});
  }
}

}  // namespace thops
