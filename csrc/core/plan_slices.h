#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "core/slice_plan.h"

namespace thops {

// Plans slices along `dim` of a non-empty tensor, with outputs numbered in row-major order of the
// other dims. Empty if more than SlicePlan::kMaxBatchDims of those cannot be merged.
std::optional<SlicePlan> plan_slices(std::span<const int64_t> sizes,
                                     std::span<const int64_t> strides, int64_t dim);

}  // namespace thops
