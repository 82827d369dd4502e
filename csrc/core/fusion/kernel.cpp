#include "core/fusion/kernel.h"

#include <algorithm>
#include <bit>
#include <map>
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

// Computes the value from the inputs' elements at that index, so that it takes no pass of its own.
NodeId taken(Graph& graph, NodeId values, NodeId index) {
  std::map<NodeId, NodeId> at_index;
  for (std::vector<NodeId> pending = {values}; !pending.empty();) {
    const NodeId id = pending.back();
    pending.pop_back();
    if (!at_index.emplace(id, id).second || !graph[id].varies) continue;
    const Node node = graph[id];
    for (const NodeId operand : node.used_operands()) pending.push_back(operand);
  }
  for (auto& [id, value] : at_index) {
    Node node = graph[id];
    if (!node.varies) continue;
    for (NodeId& operand : node.operands)
      operand = operand == kNoNode ? kNoNode : at_index.at(operand);
    value = node.op == Op::Input      ? graph.take(id, index)
            : node.op == Op::Position ? index
                                      : graph.add(node);
  }
  return at_index.at(values);
}

NodeId in_primitives(Graph& graph, const Node& node, bool contract) {
  const auto [a, b, unused] = node.operands;
  if (node.op == Op::Detach || node.op == Op::Spread) return a;
  if (node.op == Op::Vanish) return graph.constant(node.type, 0);
  if (node.op == Op::Take) return taken(graph, a, b);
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
  const auto is_of_slices = [](const Node& node) { return node.varies || node.op > Op::Spread; };
  if (std::ranges::none_of(nodes, is_of_slices)) schedule = schedule_of(*this);
}

int64_t cost_of(const Kernel& kernel) {
  int64_t cost = 1;
  for (const Node& node : kernel.nodes) cost += cost_of(node);
  return cost;
}

int64_t bytes_of(const Node& constant) {
  if (constant.type != DType::Float32) return constant.payload;
  return std::bit_cast<uint32_t>(static_cast<float>(constant.constant()));
}

}  // namespace thops::fuse
