#include "core/plan_slices.h"

#include <algorithm>

namespace thops {

std::optional<SlicePlan> plan_slices(std::span<const int64_t> sizes,
                                     std::span<const int64_t> strides, int64_t dim) {
  SlicePlan plan;
  if (sizes.empty()) return plan;
  plan.length = sizes[dim];
  plan.stride = plan.length == 1 ? 1 : strides[dim];

  // The outputs are row-major, so only dims that are neighbours in that order can merge.
  int count = 0;
  for (int64_t other = std::ssize(sizes) - 1; other >= 0; --other) {
    if (other == dim || sizes[other] == 1) continue;
    BatchDim& inner = plan.batch[std::max(count - 1, 0)];
    if (count > 0 && inner.size * inner.input_stride == strides[other]) {
      inner.size *= sizes[other];
    } else if (count < SlicePlan::kMaxBatchDims) {
      plan.batch[count++] = {sizes[other], strides[other], plan.slices};
    } else {
      return std::nullopt;
    }
    plan.slices *= sizes[other];
  }
  plan.batch_dims = std::max(count, 1);

  // Expanded dims go outermost: they would hide the dim that memory runs along.
  const auto closer = [](const BatchDim& a, const BatchDim& b) {
    return static_cast<uint64_t>(a.input_stride - 1) < static_cast<uint64_t>(b.input_stride - 1);
  };
  for (BatchDim* next = plan.batch + 1; next < plan.batch + count; ++next) {
    std::rotate(std::upper_bound(plan.batch, next, *next, closer), next, next + 1);
  }
  return plan;
}

}  // namespace thops
