#include "cuda/primitives/slices/panels.h"

namespace thops::cuda {

PanelShape::PanelShape(const SlicePlan& plan, int width, bool has_segments, int max_columns) {
  const int64_t run = plan.interleaved() ? plan.batch[0].size : 1;
  const int64_t per_run = ceil_div(run, max_columns);
  // Many panels start on whole sectors, and a few are made even instead.
  const int64_t count = per_run >= 8 ? max_columns : ceil_div(run, per_run);
  columns = Divisor(count);
  panels_per_run = Divisor(per_run);
  panels = plan.slices / run * per_run;
  check_countable(panels <= INT32_MAX);
  const bool by_packs = plan.stride == 1 && !has_segments;
  rows_per_load = by_packs ? 0 : static_cast<uint32_t>(kPanelThreads / count);
  tile_length = static_cast<uint32_t>(kPanelThreads / count * batch_length(width));
  // The first pack of a row may start before it.
  tiles = static_cast<uint32_t>(ceil_div(plan.length + (by_packs ? 16 / width - 1 : 0), tile_length));
}

}  // namespace thops::cuda
