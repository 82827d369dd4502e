#include "core/fusion/graph.h"

#include <algorithm>
#include <bit>

#include "core/fusion/arithmetic.h"

namespace thops::fuse {

double Node::constant() const {
  if (type == DType::UInt64) return static_cast<double>(static_cast<uint64_t>(payload));
  return is_floating(type) ? std::bit_cast<double>(payload) : static_cast<double>(payload);
}

size_t Graph::Hash::operator()(const Node& node) const {
  auto hash = static_cast<uint64_t>(node.payload);
  const int kinds = static_cast<int>(node.op) << 8 | static_cast<int>(node.type) << 4 |
                    static_cast<int>(node.stored);
  for (const int part : {kinds, node.operands[0], node.operands[1], node.operands[2]})
    hash = (std::rotl(hash, 29) ^ static_cast<uint32_t>(part)) * 0x9e3779b97f4a7c15;
  return hash;
}

int cost_of(const Node& node) {
  if (node.op == Op::Input || node.op == Op::Constant) return 0;
  if (node.op > Op::Input) return 1;
  const bool is_long = info_of(node.op).family == Family::Approximate ||
                       (node.op >= Op::FloorDivide && node.op <= Op::Pow);
  return (is_long                                     ? 40
          : node.op == Op::Div || node.op == Op::Sqrt ? 12
                                                      : 1) *
         width_of(node.type) / 4;
}

NodeId Graph::add(Node node) {
  if (node.op >= Op::Spread) {
    node.varies = node.op == Op::Spread || node.op == Op::Position;
  } else if (node.op != Op::Input) {
    node.varies =
        std::ranges::any_of(node.used_operands(), [&](NodeId id) { return nodes_[id].varies; });
  }
  const auto [at, is_new] = ids_.try_emplace(node, size());
  if (is_new) nodes_.push_back(node);
  return at->second;
}

NodeId Graph::input(int position, DType stored, bool varies) {
  return add({.op = Op::Input,
              .type = working_type(stored),
              .stored = stored,
              .payload = position,
              .varies = varies});
}

NodeId Graph::integer(DType type, int64_t value) {
  // Straight to float32: by way of a double, a large integer would round twice.
  if (type == DType::Float32) return constant(type, static_cast<float>(value));
  if (type == DType::Float64) return constant(type, static_cast<double>(value));
  return add({.op = Op::Constant,
              .type = type,
              .payload = type == DType::Int32 ? static_cast<int32_t>(value) : value});
}

NodeId Graph::constant(DType type, double value) {
  if (type == DType::Int32) return integer(type, arithmetic::convert<int>(value));
  if (type == DType::Int64) return integer(type, arithmetic::convert<long long>(value));
  if (type == DType::UInt64)
    return integer(type, static_cast<int64_t>(arithmetic::convert<unsigned long long>(value)));
  if (type == DType::Float32) value = static_cast<float>(value);
  return add({.op = Op::Constant, .type = type, .payload = std::bit_cast<int64_t>(value)});
}

NodeId Graph::convert(NodeId id, DType type) {
  const Node node = nodes_[id];
  if (node.type == type) return id;
  if (node.op != Op::Constant || node.type == DType::UInt64)
    return add({.op = Op::Convert, .type = type, .operands = {id, kNoNode, kNoNode}});
  return is_floating(node.type) ? constant(type, node.constant()) : integer(type, node.payload);
}

NodeId Graph::narrow(NodeId id, DType through) {
  const Node node = nodes_[id];
  const bool is_narrow = (node.op == Op::Narrow || node.op == Op::Input) && node.stored == through;
  if (is_narrow || through == node.type) return id;
  return add({Op::Narrow, node.type, through, {id, kNoNode, kNoNode}});
}

std::optional<double> Graph::constant_value(NodeId id) const {
  if (nodes_[id].op != Op::Constant) return std::nullopt;
  return nodes_[id].constant();
}

// The exponents that torch computes this way too.
std::optional<NodeId> Graph::simple_power(NodeId base, double exponent) {
  if (exponent == 1) return base;
  if (exponent == 2) return apply(Op::Mul, base, base);
  if (exponent == 3) return apply(Op::Mul, apply(Op::Mul, base, base), base);
  if (!is_floating(nodes_[base].type)) return std::nullopt;
  if (exponent == 0.5) return apply(Op::Sqrt, base);
  if (exponent != -0.5 && exponent != -1 && exponent != -2) return std::nullopt;
  const NodeId one = constant_like(base, 1);
  return apply(Op::Div, one, apply(Op::Pow, base, constant_like(base, -exponent)));
}

NodeId Graph::apply(Op op, NodeId a, NodeId b, NodeId c) {
  const auto is_comparison = [](Op other) {
    return other < Op::Input && info_of(other).family == Family::Comparison;
  };
  const std::optional<double> second = b == kNoNode ? std::nullopt : constant_value(b);
  if (op == Op::NotEqual && second == 0 && is_comparison(nodes_[a].op)) return a;
  if (op == Op::Pow && second) {
    if (const std::optional<NodeId> power = simple_power(a, *second)) return *power;
  }
  if ((op == Op::Add || op == Op::Mul) && b < a) std::swap(a, b);
  const DType type = is_comparison(op) ? DType::Int32 : nodes_[op == Op::Where ? b : a].type;
  return add({.op = op, .type = type, .operands = {a, b, c}});
}

NodeId Graph::spread(NodeId id) {
  if (nodes_[id].varies) return id;
  return add({.op = Op::Spread, .type = nodes_[id].type, .operands = {id, kNoNode, kNoNode}});
}

NodeId Graph::take(NodeId id, NodeId index) {
  const NodeId values = spread(id);
  return add({.op = Op::Take, .type = nodes_[id].type, .operands = {values, index, kNoNode}});
}

NodeId Graph::reduce(Op op, NodeId id) {
  const DType type = nodes_[id].type;
  return add({.op = op,
              .type = op == Op::Total && is_floating(type) ? DType::Float64 : type,
              .operands = {spread(id), kNoNode, kNoNode}});
}

std::vector<bool> Graph::needed_by(std::span<const Output> outputs,
                                   std::span<const NodeId> given) const {
  std::vector<bool> needed(nodes_.size());
  for (const Output& output : outputs) needed[output.node] = true;
  for (NodeId id = size() - 1; id >= 0; --id) {
    if (!needed[id] || std::ranges::count(given, id) != 0) continue;
    if (!given.empty() && nodes_[id].op == Op::Vanish) continue;
    for (const NodeId operand : nodes_[id].used_operands()) needed[operand] = true;
  }
  return needed;
}

}  // namespace thops::fuse
