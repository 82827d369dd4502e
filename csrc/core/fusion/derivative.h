#pragma once

#include "core/fusion/restate.h"

namespace thops::fuse {

// A derivative is another program. Past the positions of the original's inputs come its seeds: the
// gradient of each output, or the tangent of each input, by that one's own position. Past those
// come the statistics, if it takes them.
struct Derivative {
  Restated program;
  std::vector<int> results;  // the input or output that each belongs to; the others are zero
};

// For each output, the inputs that a derivative can flow to.
std::vector<OperandSet> differentiable_inputs(const TypedProgram& program);

// The program's reductions. A forward pass can keep their results for the backward one.
std::vector<NodeId> statistics_of(const TypedProgram& program);

struct GradientRequest {
  OperandSet of_outputs;
  OperandSet to_inputs;
  // For an elementwise program: the inputs whose gradients are added up along the slices
  OperandSet totalled = {};
  uint64_t takes_statistics = 0;  // a bool, but a key may have no padding
};

Derivative gradients(const TypedProgram& program, const GradientRequest& request);
Derivative tangents(const TypedProgram& program, const OperandSet& of_outputs,
                    const OperandSet& from_inputs);

}  // namespace thops::fuse
