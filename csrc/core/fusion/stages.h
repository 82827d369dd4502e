#pragma once

#include "core/base/arithmetic.h"
#include "core/fusion/kernel.h"
#include "core/fusion/sketch.h"

// A program along slices runs in rounds. Each goes through the elements once, and feeds all the
// reductions that wait for no other. Between rounds, values are computed once for each slice.
namespace thops::fuse {

struct Round {
  std::vector<NodeId> reductions;
  std::vector<int> outputs;  // those with a value for each element
  std::vector<NodeId> kept;  // for later rounds, which would take long to compute them again
};

struct StagedKernel : Kernel {
  // The `widened` outputs are written in their working type, before any last rounding, and the
  // `accumulated` ones among those are added up over the steps of a problem.
  StagedKernel(const TypedProgram& program, const OperandSet& chosen, const OperandSet& widened,
               const OperandSet& accumulated, bool contract);

  // The nodes whose values a round's elements must give.
  std::vector<NodeId> targets_of(const Round& round) const;

  // All that `targets` need at each element, in order. Those that do not vary, and those in
  // `given`, are listed without their operands.
  std::vector<NodeId> needs_of(std::span<const NodeId> targets,
                               std::span<const NodeId> given) const;

  // What the rounds before that one keep.
  std::vector<NodeId> kept_before(size_t round) const;

  std::vector<int> stages;       // for each node, the rounds that must be over before it is known
  std::vector<bool> is_uniform;  // whether it is the same for all slices
  std::vector<Round> rounds;
  // For each round, the inputs that vary and the kept values that it or a later one reads
  std::vector<std::vector<NodeId>> live_before;
  std::vector<bool> input_varies;
  OperandSet output_varies;
  OperandSet output_accumulates;

  // The elementwise part of each round for an evaluator of blocks, without and with kept values. An
  // input's `parameter` is a node of this kernel, and so is each of `results`.
  struct Part {
    Kernel kernel;
    std::vector<NodeId> results;  // the outputs that come after those of the round
    // Of the round's outputs, its kept values and the terms of its reductions, in that order
    std::vector<Sketch> sketches;
  };
  std::vector<Part> parts[2];
};

}  // namespace thops::fuse

namespace thops {

struct FusedSlicesProblem {
  struct Operand {
    std::byte* data;
    const int64_t* strides;  // in elements
    int64_t step_stride;
    bool is_by_value;  // one element in the host's memory
  };

  const fuse::StagedKernel& kernel;
  // First the dims of a slice in their own order, then the others as they lie in memory. Both kinds
  // are merged, start from the innermost, and are at least one. Only a slice may be empty.
  std::span<const int64_t> sizes;
  int slice_rank;
  int64_t length;
  int64_t slices;
  std::span<const Operand> operands;  // the inputs, and then the outputs
  int lead;                           // the operand whose layout matters most

  // All slices are gone through this many times, with the operands moved on. An accumulated output
  // adds the value of each step in turn. The sign of a zero there is not fixed.
  int64_t steps;
  // Each step goes on along this dim where the last one ended, up to `extent`. It is -1 if all
  // steps are whole.
  int ragged_dim;
  int64_t extent;

  const Operand& output(size_t index) const { return operands[kernel.inputs.size() + index]; }

  // Whether memory runs across the slices, along the first dim past theirs.
  bool lies_across() const {
    const int64_t* strides = operands[lead].strides;
    return sizes[slice_rank] > 1 && strides[slice_rank] != 0 &&
           (length == 1 || strides[slice_rank] < strides[0]);
  }
};

}  // namespace thops
