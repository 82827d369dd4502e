#pragma once

#include <algorithm>

#include "core/fusion/lowering.h"

// What the functions of the language are written with.
namespace thops::fuse {

// `type` is what eager torch would report. The node has the working type of that.
struct Value {
  NodeId node;
  DType type;
  Strength strength;
  bool spans = false;  // as an Operand's. The node need not vary for that
};

using Values = std::span<const Value>;

struct BadTypes {
  std::string cause;
};

inline Strength strongest(Values values) {
  return std::ranges::max(values, {}, &Value::strength).strength;
}

inline DType promoted(DType a, DType b) {
  if (const std::optional<DType> common = promote(a, b)) return *common;
  throw BadTypes{"has operands of " + std::string(name_of(a)) + " and " + std::string(name_of(b)) +
                 ", but no type holds both: cast one"};
}

// Whether an operation's result is one of its operands, bit by bit, and so never leaves their type.
inline bool stays_in_range(Op op) {
  return op == Op::Minimum || op == Op::Maximum || op == Op::ClampMin || op == Op::ClampMax ||
         op == Op::Detach || op == Op::And || op == Op::Or || op == Op::Xor;
}

class Lowering {
 public:
  Lowering(TypedProgram& program, const Setting& setting)
      : graph_(program.graph), range_checks_(program.range_checks), setting_(setting) {}

  Graph& graph() { return graph_; }
  const Setting& setting() const { return setting_; }

  // The results of a program, from its parameters. A function may be written as one.
  std::vector<Value> lower(const Syntax& syntax, Values parameters);

  // Arithmetic and comparisons wrap a number, as eager torch does. These are where it raises.
  void check_range(Value value, DType type, Strength of_result) {
    if (value.strength == Strength::Number && of_result != Strength::Number && !is_floating(type) &&
        type != DType::Bool)
      range_checks_.push_back({value.node, type, term_->function->name, term_->offset});
  }

  Value number(int64_t value) {
    return {graph_.integer(DType::Int64, value), DType::Int64, Strength::Number};
  }
  Value real(double value) {
    return {graph_.constant(DType::Float64, value), DType::Float64, Strength::Number};
  }

  // Floats are not rounded to 16 bits here.
  NodeId as(Value value, DType type) {
    if (value.type == type) return value.node;
    if (type == DType::Bool)
      return graph_.apply(Op::NotEqual, value.node, graph_.constant_like(value.node, 0));
    const NodeId converted = graph_.convert(value.node, working_type(type));
    return is_floating(type) || promote(value.type, type) == type ? converted
                                                                  : graph_.narrow(converted, type);
  }

  Value cast(Value value, DType type) {
    const NodeId node = as(value, type);
    return {is_floating(type) ? graph_.narrow(node, type) : node, type,
            std::max(value.strength, Strength::ZeroDim)};
  }

  // Among themselves, numbers compute as Python's do.
  DType float_type(Strength strength) const {
    return strength == Strength::Number ? DType::Float64 : setting_.default_float;
  }

  // torch.result_type
  DType common_type(Values values, Strength of_result) const {
    std::optional<DType> result;
    for (const Strength strength : {Strength::Number, Strength::ZeroDim, Strength::Dimensioned}) {
      std::optional<DType> own;
      for (const Value& value : values) {
        if (value.strength != strength) continue;
        const bool is_python_float = strength == Strength::Number && is_floating(value.type);
        own = promoted(own.value_or(DType::Bool),
                       is_python_float ? float_type(of_result) : value.type);
      }
      if (!own) continue;
      const bool weaker_counts =
          result && !is_floating(*own) && (*own == DType::Bool || is_floating(*result));
      result = weaker_counts ? promoted(*own, *result) : *own;
    }
    return result.value_or(DType::Bool);
  }

  Value apply(Op op, Values values) {
    const Strength strength = strongest(values);
    const Family family = info_of(op).family;
    const DType type = operand_type(op, values, strength);
    if (family == Family::Rounding && !is_floating(type)) return values[0];
    if (type == DType::Bool && (op == Op::Add || op == Op::Mul))
      op = op == Op::Add ? Op::Or : Op::And;
    if (type == DType::Bool && family != Family::Comparison && !stays_in_range(op))
      throw BadTypes{"takes no bool tensors: use ~, &, | or ^, or cast them"};

    if (op == Op::Pow || op == Op::ClampMin || op == Op::ClampMax || op == Op::Minimum ||
        op == Op::Maximum)
      check_range(values[1], type, strength);
    if (op == Op::Minimum || op == Op::Maximum) check_range(values[0], type, strength);

    NodeId nodes[3] = {kNoNode, kNoNode, kNoNode};
    for (size_t i = 0; i < values.size(); ++i) nodes[i] = as(values[i], type);
    const NodeId node = graph_.apply(op, nodes[0], nodes[1], nodes[2]);
    if (family == Family::Comparison) return {node, DType::Bool, strength};
    return {is_floating(type) || stays_in_range(op) ? node : graph_.narrow(node, type), type,
            strength};
  }

  Value apply(Op op, Value a) { return apply(op, Values(&a, 1)); }
  Value apply(Op op, Value a, Value b) { return apply(op, std::array{a, b}); }

  Value where(Value condition, Value a, Value b) {
    if (condition.type != DType::Bool)
      throw BadTypes{"has a condition of " + std::string(name_of(condition.type)) +
                     ", but needs a bool"};
    const Strength strength = strongest(std::array{condition, a, b});
    const DType type = common_type(std::array{a, b}, strength);
    check_range(a, type, strength);
    check_range(b, type, strength);
    const NodeId first = as(a, type);
    return {graph_.apply(Op::Where, condition.node, first, as(b, type)), type, strength};
  }

  Value truth(Value value) { return {as(value, DType::Bool), DType::Bool, value.strength}; }

  Value invert(Value value) {
    const Value ones = value.type == DType::Bool ? truth(number(1)) : number(-1);
    return apply(Op::Xor, value, ones);
  }

  Value reciprocal(Value value) { return apply(Op::Div, number(1), value); }

 private:
  DType operand_type(Op op, Values values, Strength strength) const {
    const DType type = common_type(values, strength);
    const Family family = info_of(op).family;
    if (family == Family::Bitwise && is_floating(type))
      throw BadTypes{"has an operand of " + std::string(name_of(type)) +
                     ", but takes integers and bools"};
    if (is_floating(type)) return type;
    if (family == Family::Floating || family == Family::Approximate) return float_type(strength);
    if (strength != Strength::Number || family == Family::Comparison || stays_in_range(op))
      return type;
    // Python's 2 ** -1 is 0.5, and the type cannot wait for the value.
    const bool may_be_fraction =
        op == Op::Pow && graph_.constant_value(values[1].node).value_or(-1) < 0;
    return may_be_fraction ? DType::Float64 : DType::Int64;
  }

  Graph& graph_;
  std::vector<RangeCheck>& range_checks_;
  Setting setting_;
  const Term* term_ = nullptr;  // of the user's program, that is being lowered
};

// Those of slice_functions.cpp
std::vector<Function> functions_of_slices();

}  // namespace thops::fuse
