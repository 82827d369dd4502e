#include "core/fusion/sketch.h"

#include <algorithm>

namespace thops::fuse {
namespace {

constexpr int kMostSteps = 32;

class Sketcher {
 public:
  Sketcher(std::span<const Node> nodes, std::span<const NodeId> kept)
      : nodes_(nodes), kept_(kept) {}

  Sketch run(NodeId id) && {
    type_ = nodes_[id].type;
    int budget = kMostSteps;
    if (!is_floating(type_) || !is_small(id, budget) || !write(id)) return {};
    return std::move(sketch_);
  }

 private:
  // An input counts as one leaf with its widening.
  NodeId unwidened(NodeId id) const {
    const Node& node = nodes_[id];
    const bool widens = node.op == Op::Convert && node.varies && node.type == DType::Float64 &&
                        nodes_[node.operands[0]].op == Op::Input;
    return widens ? node.operands[0] : id;
  }

  char kind_of(NodeId id) const {
    if (!nodes_[id].varies) return 's';
    if (std::ranges::count(kept_, id) != 0) return 'k';
    return nodes_[unwidened(id)].op == Op::Input ? 'x' : '\0';
  }

  bool is_small(NodeId id, int& budget) const {
    --budget;
    return budget >= 0 && (kind_of(id) != '\0' ||
                           std::ranges::all_of(nodes_[id].used_operands(), [&](NodeId operand) {
                             return is_small(operand, budget);
                           }));
  }

  // Of two factors or terms the larger comes first, so that their order in the program has no say.
  std::pair<int, char> rank_of(NodeId id) const {
    int budget = kMostSteps;
    is_small(id, budget);
    return {kMostSteps - budget, kind_of(id)};
  }

  bool write_leaf(NodeId id, char kind) {
    if (nodes_[id].type != type_) return false;
    if (kind == 'x') {
      id = unwidened(id);
      if (sketch_.stored.value_or(nodes_[id].stored) != nodes_[id].stored) return false;
      sketch_.stored = nodes_[id].stored;
    }
    const auto number = std::ranges::find(sketch_.leaves, id) - sketch_.leaves.begin();
    if (number == std::ssize(sketch_.leaves)) sketch_.leaves.push_back(id);
    sketch_.text += kind + std::to_string(number);
    return true;
  }

  bool write(NodeId id) {
    if (const char kind = kind_of(id); kind != '\0') return write_leaf(id, kind);
    Node node = nodes_[id];
    if (node.op >= Op::Input) return false;
    const bool commutes = node.op == Op::Add || node.op == Op::Mul || node.op == Op::Fma;
    if (commutes && rank_of(node.operands[0]) < rank_of(node.operands[1]))
      std::swap(node.operands[0], node.operands[1]);
    sketch_.text += info_of(node.op).name;
    char separator = '(';
    for (const NodeId operand : node.used_operands()) {
      sketch_.text += separator;
      separator = ',';
      if (!write(operand)) return false;
    }
    sketch_.text += ')';
    return true;
  }

  std::span<const Node> nodes_;
  std::span<const NodeId> kept_;
  DType type_ = DType::Float32;
  Sketch sketch_;
};

}  // namespace

Sketch sketch_of(std::span<const Node> nodes, NodeId id, std::span<const NodeId> kept) {
  return Sketcher(nodes, kept).run(id);
}

}  // namespace thops::fuse
