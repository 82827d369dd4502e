#pragma once

#include <array>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "core/fusion/operations.h"
#include "core/fusion/types.h"

// The typed form of a program. Every node has a working type, every conversion is a node, and
// operands come before their users.
namespace thops::fuse {

using NodeId = int32_t;
inline constexpr NodeId kNoNode = -1;

struct Node {
  Op op;
  DType type;
  DType stored = DType::Bool;  // an Input's type in memory, or what Narrow passes through
  std::array<NodeId, 3> operands = {kNoNode, kNoNode, kNoNode};
  int64_t payload =
      0;  // an Input's position, an integer Constant, or a float one as a double's bits
  bool varies = false;  // along a slice

  bool operator==(const Node&) const = default;

  std::span<const NodeId> used_operands() const {
    size_t count = 0;
    while (count < operands.size() && operands[count] != kNoNode) ++count;
    return {operands.data(), count};
  }

  double constant() const;
};

struct Output {
  NodeId node;
  DType type;  // in memory
};

// Equal nodes are made once, which removes common subexpressions.
class Graph {
 public:
  Node operator[](NodeId id) const { return nodes_[id]; }  // a copy, as adding one moves them
  NodeId size() const { return static_cast<NodeId>(nodes_.size()); }

  NodeId add(Node node);
  NodeId input(int position, DType stored, bool varies = false);
  NodeId integer(DType type, int64_t value);
  NodeId constant(DType type, double value);
  NodeId constant_like(NodeId other, double value) { return constant(nodes_[other].type, value); }
  NodeId convert(NodeId id, DType type);
  NodeId narrow(NodeId id, DType through);
  NodeId apply(Op op, NodeId a, NodeId b = kNoNode, NodeId c = kNoNode);

  NodeId spread(NodeId id);
  NodeId position() { return add({.op = Op::Position, .type = DType::Int64}); }
  NodeId length() { return add({.op = Op::Length, .type = DType::Int64}); }
  NodeId take(NodeId id, NodeId index);
  NodeId reduce(Op op, NodeId id);

  std::optional<double> constant_value(NodeId id) const;

  // Which nodes the outputs need. The operands of `given` nodes do not count, and since no
  // derivative is taken through those, neither do the operands of Vanish then.
  std::vector<bool> needed_by(std::span<const Output> outputs,
                              std::span<const NodeId> given = {}) const;

 private:
  struct Hash {
    size_t operator()(const Node& node) const;
  };

  std::optional<NodeId> simple_power(NodeId base, double exponent);

  std::vector<Node> nodes_;
  std::unordered_map<Node, NodeId, Hash> ids_;
};

// Roughly, the instructions that a node takes.
int cost_of(const Node& node);

// A number that eager torch refuses unless it fits an integer type. Its value may come with a call.
struct RangeCheck {
  NodeId number;
  DType type;
  std::string_view function;
  size_t offset;  // in the text
};

// A program for one list of operand types.
struct TypedProgram {
  std::vector<Operand> inputs;
  Graph graph;
  std::vector<Output> outputs;
  std::vector<RangeCheck> range_checks;
};

}  // namespace thops::fuse
