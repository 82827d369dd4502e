#include <algorithm>

#include "core/fusion/kernel.h"

namespace thops::fuse {
namespace {

// A slot is reused as soon as its value is dead, so that few are in the cache. Only a value of the
// same width takes it over, which makes it safe for a step to write over its own operand.
class Scheduler {
 public:
  explicit Scheduler(const Kernel& kernel)
      : kernel_(kernel),
        slot_of_(kernel.nodes.size()),
        last_use_(kernel.nodes.size()),
        outputs_of_(kernel.nodes.size()) {
    for (const Kernel::Input& input : kernel.inputs)
      schedule_.slots.push_back({width_of(input.type), input.is_uniform});
    for (const Output& output : kernel.outputs) {
      outputs_of_[output.node].push_back(static_cast<int>(schedule_.slots.size()));
      schedule_.slots.push_back({width_of(output.type), false});
    }
    first_temporary_ = static_cast<int>(schedule_.slots.size());
    for (NodeId id = 0; id < std::ssize(kernel.nodes); ++id) {
      last_use_[id] = id;
      for (const NodeId operand : kernel.nodes[id].used_operands()) last_use_[operand] = id;
    }
  }

  Schedule run() && {
    for (NodeId id = 0; id < std::ssize(kernel_.nodes); ++id) {
      compute(id);
      const int slot = slot_of_[id];
      for (const int output : outputs_of_[id]) {
        if (output != slot)
          emit({Op::Convert,
                kernel_.nodes[id].type,
                output_type(output),
                output,
                {slot, slot, slot},
                0});
      }
      release_if_dead(id, id);
    }
    return std::move(schedule_);
  }

 private:
  DType output_type(int slot) const { return kernel_.outputs[slot - kernel_.inputs.size()].type; }

  void emit(const Schedule::Step& step) {
    (schedule_.slots[step.target].is_uniform ? schedule_.once : schedule_.per_block)
        .push_back(step);
  }

  void compute(NodeId id) {
    const Node& node = kernel_.nodes[id];
    Schedule::Step step = step_of(kernel_.nodes, id);
    if (node.op == Op::Input) {
      slot_of_[id] = static_cast<int>(node.payload);
      if (node.stored == node.type) return;
    }
    for (int& operand : step.operands) operand = slot_of_[operand];
    const bool is_uniform =
        node.op == Op::Constant || std::ranges::all_of(step.operands, [&](int slot) {
          return schedule_.slots[slot].is_uniform;
        });
    for (const NodeId operand : node.used_operands()) release_if_dead(operand, id);
    step.target = slot_of_[id] = take_slot(id, is_uniform);
    emit(step);
  }

  int take_slot(NodeId id, bool is_uniform) {
    const DType type = kernel_.nodes[id].type;
    if (!is_uniform) {
      for (const int output : outputs_of_[id]) {
        if (output_type(output) == type) return output;
      }
      if (std::vector<int>& free = free_[width_of(type) == 8]; !free.empty()) {
        const int slot = free.back();
        free.pop_back();
        return slot;
      }
    }
    schedule_.slots.push_back({width_of(type), is_uniform});
    return static_cast<int>(schedule_.slots.size()) - 1;
  }

  void release_if_dead(NodeId id, NodeId now) {
    if (last_use_[id] != now) return;
    last_use_[id] = kNoNode;  // it may be an operand twice
    const int slot = slot_of_[id];
    if (slot >= first_temporary_ && !schedule_.slots[slot].is_uniform)
      free_[schedule_.slots[slot].width == 8].push_back(slot);
  }

  const Kernel& kernel_;
  Schedule schedule_;
  std::vector<int> slot_of_;
  std::vector<NodeId> last_use_;
  std::vector<std::vector<int>> outputs_of_;  // as slots
  std::vector<int> free_[2];
  int first_temporary_;
};

}  // namespace

Schedule::Step step_of(std::span<const Node> nodes, NodeId id) {
  const Node& node = nodes[id];
  if (node.op == Op::Input) return {Op::Convert, node.stored, node.type, id, {id, id, id}, 0};
  if (node.op == Op::Constant)
    return {node.op, node.type, node.type, id, {id, id, id}, bytes_of(node)};
  const NodeId last = node.used_operands().back();
  Schedule::Step step{node.op, nodes[last].type, node.op == Op::Narrow ? node.stored : node.type,
                      id,      node.operands,    0};
  std::ranges::replace(step.operands, kNoNode, last);
  return step;
}

Schedule schedule_of(const Kernel& kernel) {
  return Scheduler(kernel).run();
}

}  // namespace thops::fuse
