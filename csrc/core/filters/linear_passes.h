#pragma once

#include "core/filters/linear_pixels.h"
#include "core/filters/long_box.h"

// The order in which a device runs the parts of a linear filter.
namespace thops {

// Whether the filter needs a single sum for each result, which functors of pixels can make.
inline bool has_one_sum(const LinearProblem& problem) {
  return problem.is_dense || (problem.summing & (problem.summing - 1)) == 0;
}

// Runs a filter in as few passes as `run_pass` takes.
template <class Work, class RunPass, class NewImage>
void run_in_passes(const LinearProblem& problem, RunPass run_pass, NewImage new_image) {
  if (run_pass(problem)) return;
  const Work* from = nullptr;
  AxisSet done = 0;
  for (const int axis : {kZ, kX, kY}) {
    if (!problem.sums_along(axis)) continue;
    const AxisSet rest = problem.summing & ~done;
    if (done != 0 && run_pass(problem.pass<Work>(done, rest, from, nullptr))) return;
    Work* to = new_image();
    run_pass(problem.pass(done, 1U << axis, from, to));
    from = to;
    done |= 1U << axis;
  }
}

// `run_pass(pass)` returns false for a pass that it does not take, and takes all that have one sum.
// `on_pixels(functor, set, only_if)` calls a functor on those pixels, but if there is an `only_if`,
// only after a report of hazards there. `new_image` returns scratch memory for one, and is called
// at most twice. An adjoint is run as if its border were zero.
template <class Work, class RunPass, class OnPixels, class NewImage>
void run_linear_filter(const LinearProblem& problem, RunPass run_pass, OnPixels on_pixels,
                       NewImage new_image) {
  const LinearProblem inner = problem.is_adjoint ? problem.with_zero_border() : problem;
  run_in_passes<Work>(
      inner,
      [&](const LinearProblem& part) {
        return run_pass(!part.is_dense && part.summing == 1U << kZ ? part.with_z_as_y() : part);
      },
      new_image);
  if (inner.hazards.kind != Hazards::Kind::None) {
    // Tiles do not look at the constant.
    const bool has_bad_border = inner.stencil.border == Border::Constant &&
                                inner.hazards.include(static_cast<Work>(inner.value));
    const RepairColumn<Work> repair{inner};
    on_pixels(repair, repair.runs(), has_bad_border ? nullptr : inner.hazards.met);
  }
}

inline bool needs_border_folded(const LinearProblem& problem) {
  return problem.is_adjoint && problem.stencil.border != Border::Constant;
}

// Completes such an adjoint. `on_pixels` is as above.
template <class Work, class OnPixels>
void fold_border(const LinearProblem& problem, OnPixels on_pixels) {
  if (problem.has_long_box())
    return on_pixels(FoldBorderLine<Work>{problem}, line_starts_of(problem), nullptr);
  for_each_edge(problem.stencil, [&](const PixelSet& edge) {
    on_pixels(FoldBorderPixel<Work>{problem}, edge, nullptr);
  });
}

}  // namespace thops
