#pragma once

#include "core/filters/stencil.h"

// The tiles of the rank filters that sort one together with its halo.
namespace thops {

struct TileShape {
  int outputs[kAxes] = {1, 1, 1};
};

// The most outputs whose windows cover at most `capacity` cells, which one window must not exceed.
// Each step lengthens the side with the largest share of halo.
inline TileShape grow_tile(const Stencil& stencil, int64_t capacity) {
  TileShape shape;
  const auto extent = [&](int a) { return int64_t{shape.outputs[a]} + stencil.axes[a].window - 1; };
  for (AxisSet open = 7U; open != 0;) {
    int best = -1;
    for (int a = kX; a >= kZ; --a) {
      if (!contains(open, a)) continue;
      if (best < 0 || extent(a) * shape.outputs[best] > extent(best) * shape.outputs[a]) best = a;
    }
    const int64_t others = extent(kZ) * extent(kY) * extent(kX) / extent(best);
    const int64_t most =
        lesser(stencil.axes[best].size, capacity / others - stencil.axes[best].window + 1);
    int& outputs = shape.outputs[best];
    if (outputs >= most) open &= ~(1U << best);
    outputs = static_cast<int>(
        greater<int64_t>(outputs, lesser<int64_t>(outputs + 1 + outputs / 8, most)));
  }
  return shape;
}

inline int64_t count_tiles(const Stencil& stencil, const TileShape& shape) {
  int64_t count = stencil.images.count();
  for (int a = 0; a < kAxes; ++a) count *= ceil_div(stencil.axes[a].size, shape.outputs[a]);
  return count;
}

}  // namespace thops
