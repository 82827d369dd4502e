#include "cuda/primitives/fold/slab_shape.h"

namespace thops::cuda {

std::optional<SlabShape> shape_of_slabs(const SlicePlan& plan, const SlicePlan& positions, int width) {
  constexpr int64_t kUsualBytes = 8 << 10;
  constexpr int64_t kMostBytes = 32 << 10;
  const int64_t columns = plan.stride;
  const bool has_columns = columns > 1;
  const int64_t slab_bytes = plan.length * columns * width;
  if (plan.length == 0 || plan.length > kMaxSlabLength || positions.batch_dims > 1 || columns == 0 ||
      slab_bytes > kMostBytes || plan.batch_dims != 1 + has_columns ||
      (has_columns && (plan.batch[0].size != columns || plan.batch[0].input_stride != 1)) ||
      plan.batch[has_columns].input_stride != plan.length * columns) {
    return std::nullopt;
  }
  // A whole number of slices for each thread, or nearly.
  const int64_t slice_bytes = plan.length * width;
  const int64_t slices = kSlabThreads * greater<int64_t>(kUsualBytes / (kSlabThreads * slice_bytes), 1);
  const int64_t slabs = greater<int64_t>(lesser(slices / columns, kMostBytes / slab_bytes), 1);
  // Neighbouring threads would read from few banks.
  const bool has_conflicts = columns * width < 32 && slab_bytes % (32 * columns) == 0;
  return SlabShape{Divisor(columns), plan.slices / columns, static_cast<int>(slabs),
                   ceil_log2(ceil_div(plan.length, 8)), slice_bytes < 128 && !(has_conflicts && slice_bytes > 32)};
}

}  // namespace thops::cuda
