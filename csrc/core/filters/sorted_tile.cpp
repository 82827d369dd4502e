#include "core/filters/sorted_tile.h"

namespace thops {

std::optional<std::vector<PixelBox>> thin_edges(const Stencil& stencil) {
  std::vector<PixelBox> edges;
  PixelBox inner(stencil);
  for (int a = 0; a < kAxes; ++a) {
    const Axis& axis = stencil.axes[a];
    if (axis.window > axis.size) return std::nullopt;
    for (const Range side : {Range{0, axis.before}, Range{axis.size - axis.after(), axis.size}}) {
      if (side.begin < side.end) edges.emplace_back(inner).along[a] = side;
    }
    inner.along[a] = {axis.before, axis.size - axis.after()};
  }
  if (2 * inner.as_stencil(stencil).pixels() < stencil.pixels()) return std::nullopt;
  return edges;
}

RankProblem with_any_border(RankProblem problem) {
  problem.ignores_border = false;
  problem.stencil.border = Border::Replicate;
  if (problem.rule.count == problem.stencil.window_count()) problem.footprint = {};
  return problem;
}

}  // namespace thops
