#include "core/fusion/stages.h"

#include <algorithm>
#include <map>
#include <set>

namespace thops::fuse {
namespace {

// A value that costs no more than this is computed again, which frees a register or a buffer.
constexpr int kMostRepeatedCost = 8;

bool has(std::span<const NodeId> nodes, NodeId id) {
  return std::ranges::count(nodes, id) != 0;
}

void choose_kept(StagedKernel& kernel) {
  const std::vector<Node>& nodes = kernel.nodes;
  std::vector<int> costs(nodes.size());  // from the inputs, but no more than it takes to be kept
  for (size_t id = 0; id < nodes.size(); ++id) {
    if (!nodes[id].varies) continue;
    costs[id] = cost_of(nodes[id]);
    for (const NodeId operand : nodes[id].used_operands()) costs[id] += costs[operand];
    costs[id] = lesser(costs[id], kMostRepeatedCost + 1);
  }
  std::map<NodeId, Round*> computed_by;
  std::vector<NodeId> dear;
  for (Round& round : kernel.rounds) {
    for (const NodeId id : kernel.needs_of(kernel.targets_of(round), dear)) {
      if (costs[id] <= kMostRepeatedCost) continue;
      const auto [found, is_new] = computed_by.emplace(id, &round);
      if (is_new) dear.push_back(id);
      if (!is_new && !has(found->second->kept, id)) found->second->kept.push_back(id);
    }
  }
}

std::vector<std::vector<NodeId>> live_values(const StagedKernel& kernel) {
  std::vector<std::vector<NodeId>> before(kernel.rounds.size());
  std::set<NodeId> live;
  for (size_t index = before.size(); index-- > 0;) {
    const Round& round = kernel.rounds[index];
    const std::vector<NodeId> given = kernel.kept_before(index);
    for (const NodeId id : round.kept) live.erase(id);
    for (const NodeId id : kernel.needs_of(kernel.targets_of(round), given)) {
      const Node& node = kernel.nodes[id];
      if (has(given, id) || (node.op == Op::Input && node.varies)) live.insert(id);
    }
    before[index].assign(live.begin(), live.end());
  }
  return before;
}

StagedKernel::Part part_of(const StagedKernel& whole, size_t index, bool keeps) {
  const Round& round = whole.rounds[index];
  const std::vector<NodeId> given = keeps ? whole.kept_before(index) : std::vector<NodeId>();
  StagedKernel::Part part;
  if (keeps) part.results = round.kept;
  for (const NodeId reduction : round.reductions) {
    const NodeId terms = whole.nodes[reduction].operands[0];
    const Node& node = whole.nodes[terms];
    const bool is_in_memory =
        has(given, terms) || (node.op == Op::Input && node.varies && node.stored == node.type);
    if (!is_in_memory && !has(part.results, terms)) part.results.push_back(terms);
  }

  for (const int output : round.outputs) {
    const auto [id, type] = whole.outputs[output];
    const Node& last = whole.nodes[id];
    const bool rounds_twice = last.op == Op::Narrow && last.stored == type;
    part.sketches.push_back(sketch_of(whole.nodes, rounds_twice ? last.operands[0] : id, given));
  }
  for (size_t i = 0; keeps && i < round.kept.size(); ++i)
    part.sketches.push_back(sketch_of(whole.nodes, round.kept[i], given));
  for (const NodeId reduction : round.reductions) {
    part.sketches.push_back(sketch_of(whole.nodes, whole.nodes[reduction].operands[0],
                                      whole.kept_before(keeps ? index + 1 : 0)));
  }

  Kernel& kernel = part.kernel;
  for (const int output : round.outputs) kernel.outputs.push_back(whole.outputs[output]);
  for (const NodeId id : part.results) kernel.outputs.push_back({id, whole.nodes[id].type});
  std::vector<NodeId> targets;
  targets.reserve(kernel.outputs.size());
  for (const Output& output : kernel.outputs) targets.push_back(output.node);
  std::map<NodeId, NodeId> renamed = {{kNoNode, kNoNode}};
  for (const NodeId id : whole.needs_of(targets, given)) {
    Node node = whole.nodes[id];
    if (!node.varies || node.op == Op::Input || node.op == Op::Position || has(given, id)) {
      const DType stored = node.varies && node.op == Op::Input ? node.stored : node.type;
      node = {.op = Op::Input,
              .type = node.type,
              .stored = stored,
              .payload = std::ssize(kernel.inputs)};
      kernel.inputs.push_back({id, stored, whole.is_uniform[id]});
    }
    for (NodeId& operand : node.operands) operand = renamed.at(operand);
    renamed[id] = static_cast<NodeId>(kernel.nodes.size());
    kernel.nodes.push_back(node);
  }
  for (Output& output : kernel.outputs) output.node = renamed.at(output.node);
  kernel.schedule = schedule_of(kernel);
  return part;
}

}  // namespace

StagedKernel::StagedKernel(const TypedProgram& program, const OperandSet& chosen,
                           const OperandSet& widened, const OperandSet& accumulated, bool contract)
    : Kernel(program, chosen, contract),
      stages(nodes.size()),
      is_uniform(nodes.size()),
      input_varies(inputs.size()) {
  const auto round_at = [&](size_t index) -> Round& {
    if (index >= rounds.size()) rounds.resize(index + 1);
    return rounds[index];
  };
  for (NodeId id = 0; id < std::ssize(nodes); ++id) {
    const Node& node = nodes[id];
    is_uniform[id] = node.op == Op::Input ? inputs[node.payload].is_uniform
                                          : node.op < Op::Spread || node.op == Op::Length;
    if (node.op == Op::Input) input_varies[node.payload] = node.varies;
    for (const NodeId operand : node.used_operands()) {
      stages[id] = greater(stages[id], stages[operand]);
      is_uniform[id] = is_uniform[id] && is_uniform[operand];
    }
    if (is_reduction(node.op)) round_at(stages[id]++).reductions.push_back(id);
  }
  for (size_t i = 0, own = 0; i < program.outputs.size(); ++i) {
    if (!chosen[i]) continue;
    if (const Node& last = nodes[outputs[own].node]; widened[i])
      outputs[own] = {last.op == Op::Narrow ? last.operands[0] : outputs[own].node, last.type};
    output_accumulates[own] = accumulated[i];
    output_varies[own] = program.graph[program.outputs[i].node].varies;
    if (output_varies[own])
      round_at(stages[outputs[own].node]).outputs.push_back(static_cast<int>(own));
    ++own;
  }
  choose_kept(*this);
  live_before = live_values(*this);
  for (size_t index = 0; index < rounds.size(); ++index) {
    for (const bool keeps : {false, true}) parts[keeps].push_back(part_of(*this, index, keeps));
  }
}

std::vector<NodeId> StagedKernel::targets_of(const Round& round) const {
  std::vector<NodeId> targets;
  targets.reserve(round.reductions.size() + round.outputs.size());
  for (const NodeId reduction : round.reductions) targets.push_back(nodes[reduction].operands[0]);
  for (const int output : round.outputs) targets.push_back(outputs[output].node);
  return targets;
}

std::vector<NodeId> StagedKernel::needs_of(std::span<const NodeId> targets,
                                           std::span<const NodeId> given) const {
  const std::set<NodeId> leaves(given.begin(), given.end());
  std::set<NodeId> needed(targets.begin(), targets.end());
  // Operands come before their users, so the loop still meets those that it adds.
  for (auto next = needed.end(); next != needed.begin();) {
    const NodeId id = *--next;
    if (!nodes[id].varies || leaves.contains(id)) continue;
    for (const NodeId operand : nodes[id].used_operands()) needed.insert(operand);
  }
  return {needed.begin(), needed.end()};
}

std::vector<NodeId> StagedKernel::kept_before(size_t round) const {
  std::vector<NodeId> kept;
  for (size_t i = 0; i < round; ++i) std::ranges::copy(rounds[i].kept, std::back_inserter(kept));
  return kept;
}

}  // namespace thops::fuse
