#include "core/fusion/restate.h"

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

std::string expression_of(const Node& node) {
  const std::string first = name_in_text(node.operands[0]);
  if (node.op == Op::Input) return cast(node.type, 'x' + std::to_string(node.payload));
  if (node.op == Op::Constant) return cast(node.type, literal_of(node));
  if (node.op == Op::Convert) return cast(node.type, first);
  if (node.op == Op::Narrow) return cast(node.type, cast(node.stored, first));
  std::string call = std::string(info_of(node.op).name) + '(' +
                     (node.op == Op::Where ? cast(DType::Bool, first) : first);
  for (const NodeId operand : node.used_operands().subspan(1)) call += ", " + name_in_text(operand);
  call += ')';
  return info_of(node.op).family == Family::Comparison ? cast(DType::Int32, call) : call;
}

}  // namespace

Restated restate(const Graph& graph, std::span<const Output> outputs, int kept_inputs) {
  if (outputs.empty()) return {};
  const std::vector<bool> needed = graph.needed_by(outputs);
  std::set<int> inputs;
  for (int position = 0; position < kept_inputs; ++position) inputs.insert(position);
  std::string body;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (!needed[id]) continue;
    if (graph[id].op == Op::Input) inputs.insert(static_cast<int>(graph[id].payload));
    body += name_in_text(id) + " = " + expression_of(graph[id]) + "; ";
  }
  std::string text;
  for (const int position : inputs) text += (text.empty() ? "x" : ", x") + std::to_string(position);
  text += " -> " + body;
  for (const Output& output : outputs)
    text += (&output == outputs.data() ? "" : ", ") + cast(output.type, name_in_text(output.node));
  return {std::move(text), {inputs.begin(), inputs.end()}};
}

}  // namespace thops::fuse
