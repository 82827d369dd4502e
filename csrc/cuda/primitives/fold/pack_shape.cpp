#include "cuda/primitives/fold/pack_shape.h"

#include "cuda/primitives/block.h"
#include "cuda/primitives/slices/alignment.h"

namespace thops::cuda {
namespace {

// Packs must not straddle two stretches.
bool describe_stretches(const FoldRequest& request, PackShape& shape) {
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

// The shortest period from `wanted` on whose positions have the same place in their packs.
int64_t choose_period(const FoldRequest& request, int64_t leaf, int64_t wanted) {
  int64_t period = ceil_pow2(wanted);
  while (period < leaf && period * request.plan.stride * request.width % kPackBytes != 0)
    period *= 2;
  return period;
}

void choose_leaves(const FoldRequest& request, bool is_order_free, PackShape& shape) {
  constexpr int64_t kLongestPeriod = kLeafLength / kPacksPerThread;
  const int64_t length = request.plan.length;
  const int64_t share = is_order_free ? request.packs_per_thread() : kPacksPerThread;
  // A shorter period leaves a block longer runs of a wide matrix.
  const bool is_wide = request.plan.stride * request.width > 128;
  const int64_t longest = share * kLongestPeriod / (is_wide && share >= 16 ? 2 : 1);
  const int64_t leaf =
      is_order_free ? even_part(length, longest) : lesser<int64_t>(length, kLeafLength);
  const int64_t period = choose_period(request, leaf, ceil_div(leaf, share));
  shape.log_period = ceil_log2(period);
  shape.period_bytes = period * request.plan.stride * request.width;
  shape.periods = static_cast<int>(ceil_div(leaf, period));
  shape.leaf_length = is_order_free
                          ? static_cast<int>(round_up(shape.periods, kPacksPerBatch) * period)
                          : kLeafLength;
  shape.leaves = ceil_div(length, shape.leaf_length);
}

}  // namespace

std::optional<PackShape> shape_of_packs(const FoldRequest& request, bool is_order_free,
                                        int64_t most_shares) {
  const SlicePlan& plan = request.plan;
  const bool is_across = plan.interleaved() && plan.batch[0].input_stride == 1;
  PackShape shape{};
  if (plan.length == 0 || (!is_across && plan.stride != 1) || !describe_stretches(request, shape))
    return std::nullopt;
  const int64_t per_pack = kPackBytes / request.width;
  choose_leaves(request, is_order_free, shape);
  const int64_t period = int64_t{1} << shape.log_period;
  shape.columns = is_across ? plan.batch[0].size : 1;
  shape.slabs = plan.slices / shape.columns;
  const int64_t last = plan.length - 1;
  shape.memory_end = memory_end_of(plan, request.data, request.width,
                                   last * plan.stride + last / shape.stretch.value() * shape.skip);

  const int64_t most_threads = lesser<int64_t>(most_shares / per_pack, kMaxPackThreads);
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
    columns = round_up(even_part(columns, most_columns), per_pack);
  }
  shape.run_length = static_cast<int>(shape.is_dense ? period * columns : columns);
  shape.packs_per_run = Divisor(ceil_div(shape.run_length + lead, per_pack));
  shape.tile_columns = Divisor(columns);
  shape.column_tiles = Divisor(ceil_div(shape.columns, columns));

  // The leaves of a tile are merged within a warp. They must be a subtree, or all that there are.
  const int64_t threads_per_leaf = shape.packs_per_run.value() * (shape.is_dense ? 1 : period);
  const int64_t room = greater<int64_t>(usual_threads / threads_per_leaf, 1);
  const int64_t all_leaves = shape.leaves;
  int64_t leaves = all_leaves;
  if (all_leaves > lesser<int64_t>(room, kWarpSize)) {
    leaves = lesser<int64_t>(floor_pow2(room), kWarpSize);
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
