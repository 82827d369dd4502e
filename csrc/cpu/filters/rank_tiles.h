#pragma once

#include <atomic>

#include "cpu/filters/rank_walk.h"
#include "cpu/runtime/host.h"

namespace thops::cpu::THOPS_ISA {

// Each thread makes a worker, and calls worker(image, origin, outputs) on its tiles. That returns
// whether it met a -0 or a NaN.
template <class MakeWorker>
void for_each_tile(const Stencil& stencil, const TileShape& shape, int64_t grain,
                   std::atomic<bool>& needs_restoring, MakeWorker make_worker) {
  parallel_for(count_tiles(stencil, shape), grain, [&](int64_t begin, int64_t end) {
    auto worker = make_worker();
    bool is_lossy = false;
    for (int64_t index = begin; index < end; ++index) {
      int64_t rest = index;
      int64_t origin[kAxes];
      int outputs[kAxes];
      for (int a = kX; a >= kZ; --a) {
        const int64_t tiles = ceil_div(stencil.axes[a].size, shape.outputs[a]);
        origin[a] = rest % tiles * shape.outputs[a];
        outputs[a] =
            static_cast<int>(lesser<int64_t>(shape.outputs[a], stencil.axes[a].size - origin[a]));
        rest /= tiles;
      }
      is_lossy |= worker(stencil.images.locate(rest), origin, outputs);
    }
    if (is_lossy) needs_restoring = true;
  });
}

}  // namespace thops::cpu::THOPS_ISA
