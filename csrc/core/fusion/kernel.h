#pragma once

#include "core/cache/memo.h"
#include "core/fusion/graph.h"

namespace thops::fuse {

// The nodes as steps between buffers, for an evaluator that takes a block of elements at a time.
struct Schedule {
  // The first slots are the kernel's inputs and then its outputs, in their stored types.
  struct Slot {
    int width;
    bool is_uniform;  // the same for all elements
  };

  // A Convert also loads and stores, and so may have any type on one side.
  struct Step {
    Op op;
    DType operand_type;
    DType type;  // for Narrow, the one that it passes through
    int target;
    std::array<int, 3> operands;
    int64_t constant;  // its bytes
  };

  std::vector<Slot> slots;
  std::vector<Step> once;  // those of uniform slots
  std::vector<Step> per_block;
};

// Some outputs of a program, ready to run: primitives only, and no node that is not needed.
struct Kernel {
  struct Input {
    int parameter;
    DType type;
    bool is_uniform;
  };

  // With `contract`, a sum of a product becomes an Fma. Doing that here, and not in a compiler,
  // gives both devices the same bits.
  Kernel(const TypedProgram& program, const OperandSet& chosen, bool contract);

  Kernel() = default;

  std::vector<Input> inputs;  // an Input node's payload counts these
  std::vector<Node> nodes;
  std::vector<Output> outputs;
  Schedule schedule;     // empty if it works on slices, which stages.h then plans
  Memo<void*> compiled;  // for the CUDA kernels of its variants
};

// Of all its nodes, and at least 1.
int64_t cost_of(const Kernel& kernel);

Schedule schedule_of(const Kernel& kernel);

// The step of an elementwise node, where each node has the slot of its own id. An Input's converts
// from that slot.
Schedule::Step step_of(std::span<const Node> nodes, NodeId id);

// A Constant as its type lies in memory, in the low bytes.
int64_t bytes_of(const Node& constant);

}  // namespace thops::fuse

namespace thops {

// Dims are merged, and ordered as the outputs lie in memory from the innermost, so that element i
// of the loop is element i of each output. There is at least one dim, and one element.
struct FusedProblem {
  struct Input {
    const std::byte* data;
    const int64_t* strides;  // in elements
    bool is_by_value;        // one element in the host's memory
  };

  const fuse::Kernel& kernel;
  std::span<const int64_t> sizes;
  int64_t count;
  std::span<const Input> inputs;
  std::span<std::byte* const> outputs;
  bool forces_wide_index;  // on CUDA, to measure what that costs

  // Whether an input lies as the outputs do.
  bool is_dense(const Input& input) const {
    int64_t stride = 1;
    for (size_t dim = 0; dim < sizes.size(); stride *= sizes[dim++]) {
      if (input.strides[dim] != stride) return false;
    }
    return true;
  }
};

}  // namespace thops
