#include "core/fusion/kernel.h"

#include <bit>
#include <utility>

namespace thops::fuse {
namespace {

NodeId contracted(Graph& graph, const Node& sum) {
  const auto [a, b, unused] = sum.operands;
  const auto negated_if_sub = [&](NodeId id) {
    return sum.op == Op::Sub ? graph.apply(Op::Neg, id) : id;
  };
  if (const Node product = graph[b]; product.op == Op::Mul)
    return graph.apply(Op::Fma, negated_if_sub(product.operands[0]), product.operands[1], a);
  if (const Node product = graph[a]; product.op == Op::Mul)
    return graph.apply(Op::Fma, product.operands[0], product.operands[1], negated_if_sub(b));
  return graph.add(sum);
}

NodeId in_primitives(Graph& graph, const Node& node, bool contract) {
  const auto [a, b, unused] = node.operands;
  if (node.op == Op::Detach) return a;
  if (node.op == Op::ClampMin) return graph.apply(Op::Maximum, a, b);
  if (node.op == Op::ClampMax) return graph.apply(Op::Minimum, a, b);
  const bool is_float_sum = (node.op == Op::Add || node.op == Op::Sub) && is_floating(node.type);
  return contract && is_float_sum ? contracted(graph, node) : graph.add(node);
}

// Passes the nodes that `outputs` need to `emit`, which returns their new ids, and updates those.
template <class Emit>
void rewrite(const Graph& graph, std::vector<Output>& outputs, Emit emit) {
  const std::vector<bool> needed = graph.needed_by(outputs);
  std::vector<NodeId> renamed(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (!needed[id]) continue;
    Node node = graph[id];
    for (NodeId& operand : node.operands) operand = operand == kNoNode ? kNoNode : renamed[operand];
    renamed[id] = emit(node);
  }
  for (Output& output : outputs) output.node = renamed[output.node];
}

}  // namespace

Kernel::Kernel(const TypedProgram& program, const OperandSet& chosen, bool contract) {
  for (size_t i = 0; i < program.outputs.size(); ++i) {
    if (chosen[i]) outputs.push_back(program.outputs[i]);
  }
  Graph primitives;
  rewrite(program.graph, outputs,
          [&](const Node& node) { return in_primitives(primitives, node, contract); });
  rewrite(primitives, outputs, [&](Node node) {
    if (node.op == Op::Input) {
      const auto parameter = static_cast<int>(std::exchange(node.payload, std::ssize(inputs)));
      inputs.push_back(
          {parameter, node.stored, program.inputs[parameter].strength != Strength::Dimensioned});
    }
    nodes.push_back(node);
    return static_cast<NodeId>(nodes.size() - 1);
  });
  schedule = schedule_of(*this);
}

int64_t bytes_of(const Node& constant) {
  if (constant.type != DType::Float32) return constant.payload;
  return std::bit_cast<uint32_t>(static_cast<float>(constant.constant()));
}

}  // namespace thops::fuse
