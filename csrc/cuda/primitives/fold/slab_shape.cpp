#include "cuda/primitives/fold/slab_shape.h"

#include "cuda/primitives/slices/alignment.h"

namespace thops::cuda {

std::optional<SlabShape> shape_of_slabs(const FoldRequest& request) {
  const SlicePlan& plan = request.plan;
  const int width = request.width;
  // Larger tiles repay a block's setting up, as long as there are a few waves of blocks.
  const int64_t usual_bytes =
      request.packs_per_thread() > kFewestPacksPerThread ? 20 << 10 : 8 << 10;
  constexpr int64_t kMostBytes = 32 << 10;
  const bool is_across = plan.interleaved() && plan.batch[0].input_stride == 1;
  const int64_t slice_bytes = plan.length * width;
  if (plan.length == 0 || plan.length > kMaxSlabLength || kSlabThreads * slice_bytes > kMostBytes ||
      request.positions.batch_dims > 1 || (!is_across && plan.stride != 1)) {
    return std::nullopt;
  }
  SlabShape shape{};
  shape.columns = is_across ? plan.batch[0].size : 1;
  shape.slabs = plan.slices / shape.columns;
  shape.memory_end = memory_end_of(plan, request.data, width, (plan.length - 1) * plan.stride);
  shape.log_period = ceil_log2(ceil_div(plan.length, 8));

  // A whole number of slices for each thread, or nearly.
  const int64_t slices =
      kSlabThreads * greater<int64_t>(usual_bytes / (kSlabThreads * slice_bytes), 1);
  const int64_t slab_length = plan.length * shape.columns;
  const bool is_contiguous = plan.stride == shape.columns && plan.batch_dims == 1 + is_across &&
                             plan.batch[is_across].input_stride == slab_length;
  const int64_t per_pack = kPackBytes / width;
  int64_t columns = shape.columns;
  int64_t run_length = 0;
  if (is_contiguous && columns <= slices) {
    shape.tile_slabs = static_cast<int>(slices / columns);
    shape.runs = 1;
    shape.position_pitch = static_cast<int>(columns);
    run_length = shape.tile_slabs * slab_length;
  } else if (columns >= kSlabThreads / 2) {
    run_length = columns = even_part(columns, slices);
    shape.tile_slabs = 1;
    shape.runs = static_cast<int>(plan.length);
    shape.position_pitch =
        static_cast<int>(round_up(columns, per_pack) + per_pack + plan.stride % per_pack);
  } else {
    return std::nullopt;
  }
  shape.tile_columns = Divisor(columns);
  shape.column_tiles = Divisor(ceil_div(shape.columns, columns));
  shape.packs_per_run = Divisor(ceil_div(run_length + per_pack - 1, per_pack));
  shape.shared_bytes =
      ((shape.runs - 1) * int64_t{shape.position_pitch} + run_length) * width + 2 * kPackBytes;
  return shape;
}

}  // namespace thops::cuda
