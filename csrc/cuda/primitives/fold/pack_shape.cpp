#include "cuda/primitives/fold/pack_shape.h"

#include "cuda/primitives/block.h"
#include "cuda/primitives/slices/alignment.h"

namespace thops::cuda {
namespace {

// Packs must not straddle two stretches.
bool describe_stretches(const PackRequest& request, PackShape& shape) {
  const SlicePlan& positions = request.positions;
  shape.stretch = Divisor(1);
  if (positions.batch_dims == 1) return true;
  const int64_t stretch = positions.batch[0].size;
  const int64_t strides = batch_strides(request.plan) | positions.batch[1].input_stride | stretch;
  if (positions.batch_dims > 2 || request.plan.stride != 1 || request.plan.length > INT32_MAX ||
      longest_lead(request.data, strides, request.width) != 0) {
    return false;
  }
  shape.stretch = Divisor(stretch);
  shape.skip = positions.batch[1].input_stride - stretch;
  return true;
}

int64_t choose_period(const PackRequest& request) {
  const int64_t leaf = lesser<int64_t>(request.plan.length, kLeafLength);
  int64_t period = ceil_pow2(ceil_div(leaf, kPacksPerThread));
  while (period < leaf && period * request.plan.stride * request.width % kPackBytes != 0)
    period *= 2;
  return period;
}

}  // namespace

std::optional<PackShape> shape_of_packs(const PackRequest& request) {
  const SlicePlan& plan = request.plan;
  const bool is_across = plan.interleaved() && plan.batch[0].input_stride == 1;
  PackShape shape{};
  if (plan.length == 0 || (!is_across && plan.stride != 1) || !describe_stretches(request, shape))
    return std::nullopt;
  const int64_t per_pack = kPackBytes / request.width;
  const int64_t period = choose_period(request);
  shape.log_period = ceil_log2(period);
  shape.periods = static_cast<int>(ceil_div(lesser<int64_t>(plan.length, kLeafLength), period));
  shape.columns = is_across ? plan.batch[0].size : 1;
  shape.slabs = plan.slices / shape.columns;
  const int64_t extent = batch_extent(plan) + (plan.length - 1) * plan.stride +
                         (plan.length - 1) / shape.stretch.value() * shape.skip + 1;
  shape.memory_end = static_cast<const char*>(request.data) + extent * request.width;

  const int64_t most_threads = lesser<int64_t>(request.most_shares / per_pack, kMaxPackThreads);
  const int64_t usual_threads = lesser<int64_t>(most_threads, 288);
  const int64_t slab_strides = batch_strides(plan, is_across);
  int64_t lead = longest_lead(request.data, slab_strides, request.width);
  shape.is_dense =
      plan.stride == shape.columns && period * shape.columns + lead <= most_threads * per_pack;
  int64_t columns = shape.columns;
  if (!shape.is_dense) {
    lead = longest_lead(request.data, slab_strides | plan.stride, request.width);
    // A run of less than a line wastes sectors at its ends, unless it is aligned.
    const int64_t packs =
        lesser(greater<int64_t>(256 / period, lead == 0 ? 4 : 8), most_threads / period);
    const int64_t most_columns = (packs - (lead != 0)) * per_pack;
    columns = round_up(ceil_div(columns, ceil_div(columns, most_columns)), per_pack);
  }
  shape.run_length = static_cast<int>(shape.is_dense ? period * columns : columns);
  shape.packs_per_run = Divisor(ceil_div(shape.run_length + lead, per_pack));
  shape.tile_columns = Divisor(columns);
  shape.column_tiles = Divisor(ceil_div(shape.columns, columns));

  // The leaves of a tile are merged within a warp. They must be a subtree, or all that there are.
  const int64_t threads_per_leaf = shape.packs_per_run.value() * (shape.is_dense ? 1 : period);
  const int64_t room = greater<int64_t>(usual_threads / threads_per_leaf, 1);
  const int64_t all_leaves = leaves_of(plan.length);
  int64_t leaves = all_leaves;
  if (all_leaves > lesser<int64_t>(room, kWarpSize)) {
    leaves = lesser<int64_t>(ceil_pow2(room + 1) / 2, kWarpSize);
    // The last tile of a slice should not leave many threads idle.
    while (leaves > 4 && 8 * round_up(all_leaves, leaves) > 9 * all_leaves) leaves /= 2;
  }
  shape.tile_leaves = Divisor(leaves);
  shape.log_tile_leaves = ceil_log2(leaves);
  shape.parts = Divisor(ceil_div(all_leaves, leaves));
  const int64_t slabs = lesser<int64_t>(usual_threads, 256) / (threads_per_leaf * leaves);
  shape.tile_slabs = static_cast<int>(lesser(greater<int64_t>(slabs, 1), shape.slabs));
  shape.threads =
      static_cast<int>(round_up(shape.tile_slabs * leaves * threads_per_leaf, kWarpSize));
  shape.blocks =
      ceil_div(shape.slabs, shape.tile_slabs) * shape.parts.value() * shape.column_tiles.value();
  return shape;
}

}  // namespace thops::cuda
