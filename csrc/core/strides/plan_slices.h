#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "core/strides/slice_plan.h"

namespace thops {

// Bit d stands for dim d. Tensors have at most 64 dims.
using DimSet = uint64_t;

constexpr bool contains(DimSet dims, int64_t dim) {
  return (dims >> dim & 1) != 0;
}

struct Layout {
  std::span<const int64_t> sizes;
  std::span<const int64_t> strides;
};

struct PlannedSlices {
  SlicePlan slices{};
  // Where the reduced dims do not merge into one stride, `slices.stride` is that of the innermost,
  // and `positions.locate(p).input` is the offset of a slice's element p.
  SlicePlan positions{};
};

// Plans the slices through the `reduced` dims of a tensor with at least one. A slice runs through
// those dims in row-major order, and its `outputs_per_slice` results take their place in a
// contiguous output. Empty if either kind of dim has more than SlicePlan::kMaxBatchDims that cannot
// merge.
std::optional<PlannedSlices> plan_slices(Layout layout, DimSet reduced,
                                         int64_t outputs_per_slice = 1);

}  // namespace thops
