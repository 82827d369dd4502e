#include "core/strides/plan_slices.h"

#include <algorithm>

namespace thops {
namespace {

// Adds `dim` outside those that the plan has, merged with the last if the strides allow.
bool add_outer_dim(SlicePlan& plan, BatchDim dim) {
  if (dim.size == 1) return true;
  BatchDim& inner = plan.batch[plan.batch_dims - 1];
  if (inner.size == 1) {
    inner = dim;
  } else if (inner.size * inner.input_stride == dim.input_stride &&
             inner.size * inner.output_stride == dim.output_stride) {
    inner.size *= dim.size;
  } else if (plan.batch_dims < SlicePlan::kMaxBatchDims) {
    plan.batch[plan.batch_dims++] = dim;
  } else {
    return false;
  }
  plan.slices *= dim.size;
  return true;
}

void order_by_input_stride(SlicePlan& plan) {
  for (BatchDim* next = plan.batch + 1; next < plan.batch + plan.batch_dims; ++next) {
    std::rotate(std::upper_bound(plan.batch, next, *next, is_closer_in_input), next, next + 1);
  }
}

}  // namespace

std::optional<PlannedSlices> plan_slices(Layout layout, DimSet reduced, int64_t outputs_per_slice) {
  std::optional<PlannedSlices> planned(std::in_place);
  auto& [plan, positions] = *planned;
  int64_t outputs = 1;
  for (int64_t dim = std::ssize(layout.sizes) - 1; dim >= 0; --dim) {
    const int64_t size = layout.sizes[dim];
    if (!contains(reduced, dim)) {
      if (!add_outer_dim(plan, {size, layout.strides[dim], outputs})) return std::nullopt;
      outputs *= size;
    } else {
      if (!add_outer_dim(positions, {size, layout.strides[dim], 0})) return std::nullopt;
      plan.output_step = outputs;
      outputs *= outputs_per_slice;
    }
  }
  plan.length = positions.slices;
  plan.stride = plan.length <= 1 ? 1 : positions.batch[0].input_stride;
  order_by_input_stride(plan);
  return planned;
}

}  // namespace thops
