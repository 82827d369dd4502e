#pragma once

#include "core/fusion/restate.h"

namespace thops::fuse {

// A derivative is another program. Past the positions of the original's inputs come its seeds: the
// gradient of each output, or the tangent of each input, by that one's own position.
struct Derivative {
  Restated program;
  std::vector<int> results;  // the input or output that each belongs to; the others are zero
};

// For each output, the inputs that a derivative can flow to.
std::vector<OperandSet> differentiable_inputs(const TypedProgram& program);

Derivative gradients(const TypedProgram& program, const OperandSet& of_outputs,
                     const OperandSet& to_inputs);
Derivative tangents(const TypedProgram& program, const OperandSet& of_outputs,
                    const OperandSet& from_inputs);

}  // namespace thops::fuse
