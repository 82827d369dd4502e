#include "cuda/fusion/writer.h"

#include <algorithm>
#include <charconv>
#include <set>
#include <utility>

namespace thops::cuda {
namespace {

using fuse::Node;
using fuse::Op;

constexpr int64_t kMaxInlinedCost = 4096;

const char* c_type(DType type) {
  return type == DType::Int32     ? "int"
         : type == DType::Int64   ? "long long"
         : type == DType::UInt64  ? "unsigned long long"
         : type == DType::Float32 ? "float"
                                  : "double";
}

// By its bits, which also spell infinities, NaN and the least integer
std::string literal_of(const Node& constant) {
  const std::string reader = constant.type == DType::Float32   ? "__uint_as_float"
                             : constant.type == DType::Float64 ? "__longlong_as_double"
                                                               : "";
  char digits[16];
  char* end =
      std::to_chars(digits, std::end(digits), static_cast<uint64_t>(bytes_of(constant)), 16).ptr;
  return reader + "(0x" + std::string(digits, end) + "ULL)";
}

}  // namespace

SourceWriter::SourceWriter(const fuse::Kernel& kernel)
    : kernel_(kernel),
      calls_functions_(cost_of(kernel) > kMaxInlinedCost),
      reads_signs_(std::ranges::count(kernel.nodes, Op::Copysign, &Node::op) != 0) {
  out_.imbue(std::locale::classic());
}

std::string SourceWriter::format_of(DType stored) {
  return std::string(fuse::name_of(stored)) + "_format";
}

const char* SourceWriter::type_of(fuse::NodeId id) const {
  return c_type(kernel_.nodes[id].type);
}

void SourceWriter::functions() {
  std::set<std::pair<Op, DType>> defined;
  for (const Node& node : kernel_.nodes) {
    if (!is_called(node) || !defined.emplace(node.op, node.type).second) continue;
    const std::string type = c_type(node.type);
    const bool is_binary = info_of(node.op).arity == 2;
    out_ << "__device__ __noinline__ " << type << " call_" << info_of(node.op).name << '(' << type
         << " x" << (is_binary ? ", " + type + " y" : "")
         << ") { return math::" << info_of(node.op).name << (is_binary ? "(x, y)" : "(x)")
         << "; }\n";
  }
}

std::string SourceWriter::loaded(DType stored, const std::string& bits) const {
  const bool keeps_sign = stored == DType::Float16 && reads_signs_;
  return format_of(stored) + (keeps_sign ? "::load_with_sign(" : "::load(") + bits + ')';
}

std::string SourceWriter::expression(const Node& node) const {
  if (node.op == Op::Constant) return literal_of(node);
  std::string operands;
  for (const fuse::NodeId operand : node.used_operands())
    operands.append(operands.empty() ? "(t" : ", t").append(std::to_string(operand));
  operands += ')';
  if (node.op == Op::Convert)
    return std::string("math::convert<") + c_type(node.type) + '>' + operands;
  if (node.op == Op::Narrow)
    return format_of(node.stored) + "::load(" + format_of(node.stored) + "::store" + operands + ')';
  return (is_called(node) ? "call_" : "math::") + std::string(info_of(node.op).name) + operands;
}

// Not const: the compiler would try each integer as a constant expression, in quadratic time.
void SourceWriter::define(fuse::NodeId id, const std::string& value) {
  out_ << "      " << type_of(id) << " t" << id << " = " << value << ";\n";
}

}  // namespace thops::cuda
