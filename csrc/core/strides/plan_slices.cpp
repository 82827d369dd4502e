#include "core/strides/plan_slices.h"

#include <algorithm>

#include "core/strides/merge_dims.h"

namespace thops {
namespace {

// A plan with no dims keeps the one of size 1 that it starts with.
void count_slices(SlicePlan& plan, const DimMerger<BatchDim>& merger) {
  plan.batch_dims = std::max(static_cast<int>(merger.dims().size()), 1);
  for (const BatchDim& dim : merger.dims()) plan.slices *= dim.size;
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
  DimMerger<BatchDim> across(plan.batch);
  DimMerger<BatchDim> along(positions.batch);
  int64_t outputs = 1;
  for (int64_t dim = std::ssize(layout.sizes) - 1; dim >= 0; --dim) {
    const int64_t size = layout.sizes[dim];
    if (!contains(reduced, dim)) {
      if (!across.add_outer({size, layout.strides[dim], outputs})) return std::nullopt;
      outputs *= size;
    } else {
      if (!along.add_outer({size, layout.strides[dim], 0})) return std::nullopt;
      plan.output_step = outputs;
      outputs *= outputs_per_slice;
    }
  }
  count_slices(plan, across);
  count_slices(positions, along);
  plan.length = positions.slices;
  plan.stride = plan.length <= 1 ? 1 : positions.batch[0].input_stride;
  order_by_input_stride(plan);
  return planned;
}

}  // namespace thops
