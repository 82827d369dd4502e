#include "cuda/primitives/slices/panels.h"

#include "cuda/primitives/block.h"

namespace thops::cuda {

PanelShape::PanelShape(const SlicePlan& plan, int width, bool has_segments) {
  const int64_t run = plan.interleaved() ? plan.batch[0].size : 1;
  const int64_t per_run = ceil_div(run, kMaxPanelColumns);
  // Many panels start on whole sectors, and a few are made even instead.
  const int64_t count = per_run >= 8 ? kMaxPanelColumns : ceil_div(run, per_run);
  columns = Divisor(count);
  panels_per_run = Divisor(per_run);
  panels = plan.slices / run * per_run;
  check_countable(panels <= INT32_MAX);
  is_in_packs = plan.stride == 1 && !has_segments;
  rows_per_load = Divisor(kPanelThreads / count);
  bytes_in_pack = is_in_packs ? width : rows_per_load.value() * plan.stride * width;
  bytes_after_pack = bytes_in_pack + (is_in_packs ? (kWarpSize - 1) * 16 : 0);
  tile_length = static_cast<uint32_t>(kPanelThreads / count * batch_length(width));
  // The first pack of a row may start before it.
  tiles = static_cast<uint32_t>(
      ceil_div(plan.length + (is_in_packs ? 16 / width - 1 : 0), tile_length));
}

}  // namespace thops::cuda
