#include "core/fusion/restate.h"

#include <algorithm>
#include <charconv>
#include <set>

namespace thops::fuse {
namespace {

std::string cast(DType type, const std::string& inner) {
  return std::string(name_of(type)) + '(' + inner + ')';
}

std::string name_in_text(NodeId id) {
  return 't' + std::to_string(id);
}

// The shortest that reads back as this Constant.
std::string literal_of(const Node& constant) {
  if (!is_floating(constant.type)) return std::to_string(constant.payload);
  char digits[32];
  return {digits, std::to_chars(digits, std::end(digits), constant.constant(),
                                std::chars_format::scientific)
                      .ptr};
}

std::string_view function_of(Op op) {
  if (op < Op::Input) return info_of(op).name;
  if (!is_reduction(op)) return op == Op::Spread ? "spread" : "take";
  constexpr std::string_view kReductions[] = {"total", "mean", "amax", "excess"};
  return kReductions[static_cast<int>(op) - static_cast<int>(Op::Total)];
}

std::string expression_of(const Node& node) {
  const std::string first = name_in_text(node.operands[0]);
  if (node.op == Op::Input) return cast(node.type, 'x' + std::to_string(node.payload));
  if (node.op == Op::Constant) return cast(node.type, literal_of(node));
  if (node.op == Op::Convert) return cast(node.type, first);
  if (node.op == Op::Narrow) return cast(node.type, cast(node.stored, first));
  if (node.op == Op::Position) return "position(spread(0))";
  if (node.op == Op::Length) return "length(spread(0))";
  std::string call = std::string(function_of(node.op)) + '(' +
                     (node.op == Op::Where ? cast(DType::Bool, first) : first);
  for (const NodeId operand : node.used_operands().subspan(1)) call += ", " + name_in_text(operand);
  call += ')';
  const bool is_test = node.op < Op::Input && info_of(node.op).family == Family::Comparison;
  return is_test ? cast(DType::Int32, call) : call;
}

}  // namespace

Restated restate(const Graph& graph, std::span<const Output> outputs, int kept_inputs,
                 std::span<const NodeId> given, int first_given) {
  if (outputs.empty()) return {};
  const std::vector<bool> needed = graph.needed_by(outputs, given);
  std::set<int> inputs;
  for (int position = 0; position < kept_inputs; ++position) inputs.insert(position);
  std::string body;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (!needed[id]) continue;
    Node node = graph[id];
    if (const auto found = std::ranges::find(given, id); found != given.end())
      node = {.op = Op::Input, .type = node.type, .payload = first_given + (found - given.begin())};
    if (!given.empty() && node.op == Op::Vanish) node = {.op = Op::Constant, .type = node.type};
    if (node.op == Op::Input) inputs.insert(static_cast<int>(node.payload));
    body += name_in_text(id) + " = " + expression_of(node) + "; ";
  }
  std::string text;
  for (const int position : inputs) text += (text.empty() ? "x" : ", x") + std::to_string(position);
  text += " -> " + body;
  for (const Output& output : outputs)
    text += (&output == outputs.data() ? "" : ", ") + cast(output.type, name_in_text(output.node));
  return {std::move(text), {inputs.begin(), inputs.end()}};
}

}  // namespace thops::fuse
