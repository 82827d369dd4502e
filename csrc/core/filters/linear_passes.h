#pragma once

#include "core/filters/linear_pixels.h"

// The order in which a device runs the parts of a linear filter.
namespace thops {

// Runs a filter in as few passes as `in_tiles` takes. `by_pixels` takes any.
template <class Work, class InTiles, class ByPixels, class NewImage>
void run_in_passes(const LinearProblem& problem, InTiles in_tiles, ByPixels by_pixels,
                   NewImage new_image) {
  if (in_tiles(problem)) return;
  if (problem.is_dense) return by_pixels(problem);
  const Work* from = nullptr;
  AxisSet done = 0;
  for (const int axis : {kZ, kX, kY}) {
    if (!problem.sums_along(axis)) continue;
    const AxisSet rest = problem.summing & ~done;
    if (done != 0 && in_tiles(problem.pass<Work>(done, rest, from, nullptr))) return;
    Work* to = rest == 1U << axis ? nullptr : new_image();
    const LinearProblem part = problem.pass(done, 1U << axis, from, to);
    if (!in_tiles(part)) by_pixels(part);
    from = to;
    done |= 1U << axis;
  }
}

// `in_tiles(pass)` returns false for a pass that it does not take. `on_pixels(functor, set,
// only_if)` calls a functor on those pixels, but if there is an `only_if`, only after a report of
// hazards there. `new_image` returns scratch memory for one, and is called at most twice.
template <class Work, class InTiles, class OnPixels, class NewImage>
void run_linear_filter(const LinearProblem& problem, InTiles in_tiles, OnPixels on_pixels,
                       NewImage new_image) {
  const LinearProblem inner = problem.is_adjoint ? problem.with_zero_border() : problem;
  run_in_passes<Work>(
      inner,
      [&](const LinearProblem& part) {
        return in_tiles(!part.is_dense && part.summing == 1U << kZ ? part.with_z_as_y() : part);
      },
      [&](const LinearProblem& part) {
        on_pixels(CorrelatePixel<Work>{part}, PixelSet(part.stencil), nullptr);
      },
      new_image);
  if (inner.hazards.kind != Hazards::Kind::None) {
    // Tiles do not look at the constant.
    const bool has_bad_border = inner.stencil.border == Border::Constant &&
                                inner.hazards.include(static_cast<Work>(inner.value));
    const RepairColumn<Work> repair{inner};
    on_pixels(repair, repair.runs(), has_bad_border ? nullptr : inner.hazards.met);
  }
  if (!problem.is_adjoint || problem.stencil.border == Border::Constant) return;
  for_each_edge(problem.stencil, [&](const PixelSet& edge) {
    on_pixels(FoldBorderPixel<Work>{problem}, edge, nullptr);
  });
}

}  // namespace thops
