#pragma once

#include <optional>

#include "core/strides/index_map.h"
#include "core/strides/slice_plan.h"

namespace thops::cuda {

inline constexpr int kSlabThreads = 256;
inline constexpr int kMaxSlabLength = 128;

// How by_thread.cuh shares a fold. The input is contiguous: slabs that are each a matrix of positions
// by columns, where a row is a slab of one column. A block takes whole slabs.
struct SlabShape {
  Divisor columns;
  int64_t slabs;
  int slabs_per_block;
  int log_period;  // of the eight positions that are added first
  bool pays;
};

std::optional<SlabShape> shape_of_slabs(const SlicePlan& plan, const SlicePlan& positions, int width);

}  // namespace thops::cuda
