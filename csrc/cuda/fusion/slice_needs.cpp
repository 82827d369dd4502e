// What the kernel of a program along slices needs, as far as that follows from the program.
#include <algorithm>
#include <cmath>

#include "cuda/fusion/slice_variant.h"

namespace thops::cuda {
namespace {

using fuse::Node;
using fuse::NodeId;
using fuse::Op;

// Finite values of the type are below 2 to this power.
int range_of(DType type) {
  if (!is_floating(type)) return 8 * width_of(type);
  return type == DType::Float16 ? 16 : type == DType::Float64 ? 1024 : 128;
}

// The same for a node, given that for those before it.
int range_of(const Node& node, const std::vector<int>& ranges) {
  const auto of_operand = [&](int i) { return ranges[node.operands[i]]; };
  if (!is_floating(node.type)) return range_of(node.type);
  switch (node.op) {
    case Op::Input:
    case Op::Narrow:
      return range_of(node.stored);
    case Op::Constant:
      return std::isnormal(node.constant()) ? greater(std::ilogb(node.constant()) + 1, 0) : 0;
    case Op::Convert:
    case Op::Neg:
    case Op::Abs:
    case Op::Take:
    case Op::Peak:
    case Op::Mean:
      return of_operand(0) + 1;
    case Op::Add:
    case Op::Sub:
      return greater(of_operand(0), of_operand(1)) + 1;
    case Op::Mul:
      return of_operand(0) + of_operand(1);
    case Op::Where:
      return greater(of_operand(1), of_operand(2));
    case Op::LiftedExp:
      return 65;
    default:
      return range_of(node.type);
  }
}

}  // namespace

std::vector<bool> sums_that_may_overflow(const fuse::StagedKernel& kernel) {
  std::vector<int> ranges;
  std::vector<bool> may_overflow;
  for (const Node& node : kernel.nodes) {
    ranges.push_back(lesser(range_of(node, ranges), range_of(node.type)));
    const bool is_sum = (node.op == Op::Total || node.op == Op::Mean) && is_floating(node.type);
    const DType type = is_sum ? kernel.nodes[node.operands[0]].type : node.type;
    // Above its leaves, a float32 sum is in float64.
    const int growth = type == DType::Float32 ? ceil_log2(kLeafLength) : 64;
    may_overflow.push_back(is_sum && ranges[node.operands[0]] + growth >= range_of(type));
  }
  return may_overflow;
}

int state_bytes_of(const fuse::StagedKernel& kernel, NodeId reduction, bool may_overflow) {
  const Node& node = kernel.nodes[reduction];
  const int width = width_of(kernel.nodes[node.operands[0]].type);
  if (node.op == Op::Peak) return width;
  return node.op == Op::Excess || may_overflow ? 2 * width : 8;
}

bool has_closing_pass(const fuse::StagedKernel& kernel) {
  return std::ranges::any_of(kernel.outputs, [&](const fuse::Output& output) {
    return kernel.stages[output.node] == std::ssize(kernel.rounds);
  });
}

SharedLayout::SharedLayout(const fuse::StagedKernel& kernel, const SliceVariant& variant)
    : boards(kernel.nodes.size()) {
  const SliceShape& shape = variant.shape;
  const auto take = [&](int64_t count) {
    const int offset = bytes;
    bytes = static_cast<int>(lesser<int64_t>(bytes + round_up(count, 16), INT32_MAX));
    return offset;
  };
  const int64_t turns = shape.has_steps != 0 ? 2 : 1;
  if (shape.cluster > 1) take(8 * turns * std::ssize(kernel.rounds));
  int64_t widest_sums = 0;
  for (const fuse::Round& round : kernel.rounds) {
    for (const NodeId id : round.reductions) {
      const int width = width_of(kernel.nodes[kernel.nodes[id].operands[0]].type);
      widest_sums =
          greater<int64_t>(widest_sums, kernel.nodes[id].op == Op::Excess ? 2 * width : width);
      const int64_t places = turns * (shape.entries() + 1) * shape.tile_slices();
      if (shape.uses_boards()) boards[id] = take(places * state_bytes_of(kernel, id, true));
    }
  }
  meeting = take(shape.teams_use_memory() ? widest_sums * shape.team * shape.meeting_pitch() : 0);
  for (size_t i = 0; i < kernel.inputs.size() + kernel.outputs.size(); ++i) {
    const DType type = i < kernel.inputs.size() ? kernel.inputs[i].type
                                                : kernel.outputs[i - kernel.inputs.size()].type;
    const int64_t run_bytes = int64_t{shape.tile_slices()} * shape.block_span() * width_of(type);
    runs.push_back(take(variant.operands[i].access == Access::Staged ? run_bytes + 16 : 0));
  }
}

}  // namespace thops::cuda
