#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <vector>

#include "core/tuning/table.h"

namespace thops::ops {

// A call that reaches a tunable kernel, with the result that every configuration must give.
struct Workload {
  // Returns the result, which it may write over on the next call.
  std::function<at::Tensor()> run;
  at::Tensor expected;
};

// A few calls that stand for the key. A configuration's time is their sum.
std::vector<Workload> workloads_for(TuningKey key, at::Device device);

}  // namespace thops::ops
