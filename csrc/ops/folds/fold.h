#pragma once

#include "core/folds/problem.h"
#include "ops/support/device.h"
#include "ops/support/reduction.h"

namespace thops::ops {

// Runs a fold if there is work. `complete(problem)` fills in all but the input and the kind.
template <class Complete>
void run_fold(Reduction& reduction, at::Device device, FoldKind kind, Complete complete) {
  if (!reduction.has_work()) return;
  SlicePlan positions;
  const SliceInput input = reduction.slices(1, &positions);
  FoldProblem problem{.input = input, .positions = positions, .kind = kind};
  complete(problem);
  run_kernel(device, problem);
}

}  // namespace thops::ops
