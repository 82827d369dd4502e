#include "cuda/primitives/fold/row_shape.h"

#include <algorithm>

#include "cuda/primitives/block.h"
#include "cuda/primitives/slices/alignment.h"

namespace thops::cuda {

std::optional<RowShape> shape_of_rows(const FoldRequest& request) {
  const SlicePlan& plan = request.plan;
  if (plan.length == 0 || plan.stride != 1 || request.positions.batch_dims > 1) return std::nullopt;
  const int64_t per_pack = kPackBytes / request.width;
  const int64_t share = request.packs_per_thread();
  const int64_t leaves = ceil_div(plan.length, kWarpSize * share * per_pack);
  const int64_t leaf_length = round_up(ceil_div(plan.length, leaves),
                                       leaves == 1 ? 1 : kWarpSize * kPacksPerBatch * per_pack);
  const int64_t used_leaves = ceil_div(plan.length, leaf_length);
  if (plan.slices > INT32_MAX / used_leaves) return std::nullopt;

  const int64_t packs = ceil_div(
      leaf_length + longest_lead(request.data, batch_strides(plan), request.width), per_pack);
  return RowShape{
      .log_team = std::clamp(ceil_log2(ceil_div(packs, share)), 0, ceil_log2(kWarpSize)),
      .leaf_length = static_cast<int>(leaf_length),
      .leaves = Divisor(used_leaves),
      .teams = static_cast<uint32_t>(plan.slices * used_leaves),
      .memory_end = memory_end_of(plan, request.data, request.width, plan.length - 1)};
}

}  // namespace thops::cuda
