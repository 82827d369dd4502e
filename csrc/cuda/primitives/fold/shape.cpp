#include "cuda/primitives/fold/shape.h"

#include "cuda/runtime/context.h"

namespace thops::cuda {

FoldShape shape_of_fold(const Context& context, const SlicePlan& plan, int element_bytes) {
  constexpr int kLogMinThreads = 8;
  // Just under half of what the GPU can hold keeps its memory busy.
  const int64_t min_threads = resident_threads(context) * 7 / 16;
  const int64_t leaves = leaves_of(plan.length);
  const int log_leaf = ceil_log2(lesser<int64_t>(plan.length, kLeafLength));
  const int log_all_leaves = ceil_log2(leaves);

  FoldShape shape{};
  shape.across = plan.interleaved();
  shape.log_team = greater(log_leaf - ceil_log2(kFoldLoads), 0);
  if (shape.across) {
    // As many slices as fit beside full teams, if there are that many; spare teams take further
    // leaves.
    const int log_teams = greater(kLogMinThreads - shape.log_team,
                                  ceil_log2(max_fold_threads(element_bytes) / kWarpSize));
    shape.log_groups = lesser(greater(log_teams - ceil_log2(plan.slices), 0), log_all_leaves);
    shape.log_slices = log_teams - shape.log_groups;
  } else {
    // Up to a sector's worth of threads on a short slice, or a warp's loads would span many lines.
    shape.log_team = greater(shape.log_team, lesser(log_leaf - 3, 3));
    shape.log_groups = lesser(kLogMinThreads - shape.log_team, log_all_leaves);
    shape.log_slices = kLogMinThreads - shape.log_team - shape.log_groups;
  }

  // Longer runs of leaves leave fewer partial results, as long as the GPU stays full.
  const int64_t slice_tiles = ceil_div(plan.slices, 1 << shape.log_slices);
  const auto parts = [&](int log_leaves) { return ceil_div(leaves, int64_t{1} << log_leaves); };
  shape.log_leaves = shape.log_groups;
  while (parts(shape.log_leaves) > 1 &&
         (2 << (shape.log_slices + shape.log_leaves)) <= kMaxBlockLeaves &&
         (slice_tiles * parts(shape.log_leaves + 1) << shape.log_threads()) >= min_threads) {
    ++shape.log_leaves;
  }
  // Counts past 32 bits saturate, and launch() refuses them.
  shape.slice_tiles = static_cast<uint32_t>(lesser<int64_t>(slice_tiles, INT32_MAX + 1LL));
  shape.parts = static_cast<uint32_t>(lesser<int64_t>(parts(shape.log_leaves), INT32_MAX + 1LL));
  return shape;
}

}  // namespace thops::cuda
