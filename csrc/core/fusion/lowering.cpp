#include "core/fusion/lowering.h"

#include <algorithm>
#include <cmath>

namespace thops::fuse {

// `type` is what eager torch would report. The node has the working type of that.
struct Value {
  NodeId node;
  DType type;
  Strength strength;
};

namespace {

using Values = std::span<const Value>;

struct BadTypes {
  std::string cause;
};

Strength strongest(Values values) {
  return std::ranges::max(values, {}, &Value::strength).strength;
}

DType promoted(DType a, DType b) {
  if (const std::optional<DType> common = promote(a, b)) return *common;
  throw BadTypes{"has operands of " + std::string(name_of(a)) + " and " + std::string(name_of(b)) +
                 ", but no type holds both: cast one"};
}

// Whether an operation's result is one of its operands, bit by bit, and so never leaves their type.
bool stays_in_range(Op op) {
  return op == Op::Minimum || op == Op::Maximum || op == Op::ClampMin || op == Op::ClampMax ||
         op == Op::Detach || op == Op::And || op == Op::Or || op == Op::Xor;
}

}  // namespace

class Lowering {
 public:
  Lowering(TypedProgram& program, DType default_float)
      : graph_(program.graph), range_checks_(program.range_checks), default_float_(default_float) {}

  Value lower(const Term& term, const Value* arguments) {
    term_ = &term;
    return term.function->lower(*this, *term.function, arguments);
  }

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
    return strength == Strength::Number ? DType::Float64 : default_float_;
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
  DType default_float_;
  const Term* term_ = nullptr;  // that is being lowered
};

namespace {

using L = Lowering;
using F = const Function&;
using A = const Value*;

Value primitive(L& l, F function, A a) {
  const auto op = static_cast<Op>(function.variant);
  return op == Op::Where ? l.where(a[0], a[1], a[2]) : l.apply(op, Values(a, function.arity));
}

Value swapped(L& l, F function, A a) {
  return l.apply(static_cast<Op>(function.variant), a[1], a[0]);
}

Value logical(L& l, F function, A a) {
  const Value first = l.truth(a[0]);
  return l.apply(static_cast<Op>(function.variant), first, l.truth(a[1]));
}

Value cast(L& l, F function, A a) {
  return l.cast(a[0], static_cast<DType>(function.variant));
}

// torch divides a number by a tensor through the reciprocal, and these are to be its bits.
Value slash(L& l, F, A a) {
  if (a[0].strength != Strength::Number || a[1].strength == Strength::Number)
    return l.apply(Op::Div, a[0], a[1]);
  return l.apply(Op::Mul, l.reciprocal(a[1]), a[0]);
}

Value clamp(L& l, F, A a) {
  const Strength strength = strongest(Values(a, 3));
  const DType type = l.common_type(Values(a, 3), strength);
  return l.apply(Op::ClampMax, l.apply(Op::ClampMin, {l.as(a[0], type), type, strength}, a[1]),
                 a[2]);
}

Value sign(L& l, F, A a) {
  if (a[0].type == DType::Bool) return a[0];
  const auto one_if_less = [&](Value first, Value second) {
    return Value{l.as(l.apply(Op::Less, first, second), a[0].type), a[0].type, a[0].strength};
  };
  const Value positive = one_if_less(l.number(0), a[0]);
  return l.apply(Op::Sub, positive, one_if_less(a[0], l.number(0)));
}

Value compare_with_infinity(L& l, F function, A a) {
  const Value real = l.apply(Op::Abs, l.apply(Op::Mul, a[0], l.real(1)));
  return l.apply(static_cast<Op>(function.variant), real, l.real(HUGE_VAL));
}

Value full_like(L& l, F, A a) {
  l.check_range(a[1], a[0].type, Strength::ZeroDim);
  Value filled = l.cast(a[1], a[0].type);
  filled.strength = std::max(filled.strength, a[0].strength);
  return filled;
}

// torch's form, which starts from the nearer end and so is exact at both.
Value lerp(L& l, F, A a) {
  const Strength strength = strongest(Values(a, 3));
  const DType common = l.common_type(Values(a, 3), strength);
  const DType type = is_floating(common) ? common : l.float_type(strength);
  const auto widened = [&](Value value) { return Value{l.as(value, type), type, strength}; };
  const Value start = widened(a[0]);
  const Value end = widened(a[1]);
  const Value weight = widened(a[2]);
  const Value is_near_start = l.apply(Op::Less, l.apply(Op::Abs, weight), l.real(0.5));
  const Value share = l.where(is_near_start, weight, l.apply(Op::Sub, weight, l.number(1)));
  const Value gap = l.apply(Op::Sub, end, start);
  return l.apply(Op::Fma, std::array{share, gap, l.where(is_near_start, start, end)});
}

Value nan_to_num(L& l, F, A a) {
  if (!is_floating(a[0].type)) return a[0];
  constexpr double kLargest[] = {0x1.ffcp15, 0x1.fep127, 0x1.fffffep127, 0x1.fffffffffffffp1023};
  const double largest = kLargest[static_cast<int>(a[0].type) - static_cast<int>(DType::Float16)];
  // A half type's value has not been rounded yet, which could still make it infinite.
  const Value x{l.cast(a[0], a[0].type).node, a[0].type, a[0].strength};
  const Value finite = l.apply(Op::ClampMin, x, l.real(-largest));
  const Value is_nan = l.apply(Op::NotEqual, x, x);
  return l.where(is_nan, l.number(0), l.apply(Op::ClampMax, finite, l.real(largest)));
}

Value signbit(L& l, F, A a) {
  const Value sign = is_floating(a[0].type) ? l.apply(Op::Copysign, l.number(1), a[0]) : a[0];
  return l.apply(Op::Less, sign, l.number(0));
}

// Unlike clamp, it passes no gradient at its bounds.
Value within_0_and_6(L& l, Value x) {
  const Value low = l.apply(Op::Detach, l.apply(Op::ClampMin, x, l.number(0)));
  const Value above = l.where(l.apply(Op::LessEqual, x, l.number(0)), low, x);
  return l.where(l.apply(Op::LessEqual, l.number(6), x), l.number(6), above);
}

Value hardswish(L& l, F, A a) {
  const Value gate = within_0_and_6(l, l.apply(Op::Add, a[0], l.real(3)));
  return l.apply(Op::Div, l.apply(Op::Mul, a[0], gate), l.number(6));
}

Value mish(L& l, F, A a) {
  const Value softplus = l.apply(Op::Log1p, l.apply(Op::Exp, a[0]));
  const Value gated = l.apply(Op::Mul, a[0], l.apply(Op::Tanh, softplus));
  // The gate is 1 from here on, and an overflow of exp would make the gradient NaN.
  return l.where(l.apply(Op::Less, l.number(20), a[0]), a[0], gated);
}

Value logsigmoid(L& l, F, A a) {
  const Value x = l.apply(Op::Mul, a[0], l.real(1));
  const Value is_negative = l.apply(Op::Less, x, l.number(0));
  const Value tail = l.apply(Op::Exp, l.where(is_negative, x, l.apply(Op::Neg, x)));
  return l.apply(Op::Sub, l.where(is_negative, x, l.number(0)), l.apply(Op::Log1p, tail));
}

// a[0] as an operand or a factor of an operator whose result is a[1]. Unlike a cast, it never
// rounds.
Value widen(L& l, F, A a) {
  const Strength strength = strongest(Values(a, 2));
  const bool is_truth = a[1].type == DType::Bool && !is_floating(a[0].type);
  const DType type = is_truth ? DType::Bool : l.common_type(Values(a, 2), strength);
  l.check_range(a[0], type, strength);
  return {l.as(a[0], type), type, strength};
}

// What an in-place operator leaves in a[0], given the result a[1] of its plain form.
Value assign(L& l, F, A a) {
  if (a[0].strength == Strength::Number || a[0].type == a[1].type) return a[1];
  if (!is_floating(a[0].type) && (is_floating(a[1].type) || a[0].type == DType::Bool))
    throw BadTypes{"has a result of " + std::string(name_of(a[1].type)) +
                   ", which an in-place operator cannot store in " +
                   std::string(name_of(a[0].type))};
  return l.cast(a[1], a[0].type);
}

// The tracer states with these what it had to assume about the arguments.
Value require_number(L&, F, A a) {
  if (a[0].strength != Strength::Number)
    throw BadTypes{
        "failed: the function changes a tensor argument in place, which a fused one "
        "cannot. Write x = x + 1 for x += 1"};
  return a[0];
}

Value require_tensor(L&, F, A a) {
  if (a[0].strength == Strength::Number)
    throw BadTypes{
        "failed: an in-place operator changes a value that has two names, so that must "
        "be a tensor, but is a number"};
  return a[0];
}

Value require_other_dtype(L&, F, A a) {
  if (a[0].type == a[1].type && a[0].strength != Strength::Number)
    throw BadTypes{
        "failed: an in-place operator changes a tensor that shares memory with another, "
        "since to(), float() and detach() do not copy it. Call clone() first"};
  return a[0];
}

std::vector<Function> list_functions() {
  const auto of = [](Op op) { return static_cast<int>(op); };
  std::vector<Function> functions = {
      {"/", 2, slash},
      {"gt", 2, swapped, of(Op::Less)},
      {"ge", 2, swapped, of(Op::LessEqual)},
      {"min", 2, primitive, of(Op::Minimum)},
      {"max", 2, primitive, of(Op::Maximum)},
      {"logical_and", 2, logical, of(Op::And)},
      {"logical_or", 2, logical, of(Op::Or)},
      {"logical_xor", 2, logical, of(Op::Xor)},
      {"logical_not", 1, [](L& l, F, A a) { return l.apply(Op::Equal, a[0], l.number(0)); }},
      {"bitwise_not", 1, [](L& l, F, A a) { return l.invert(a[0]); }},
      {"clamp", 3, clamp},
      {"sign", 1, sign},
      {"square", 1, [](L& l, F, A a) { return l.apply(Op::Pow, a[0], l.number(2)); }},
      {"reciprocal", 1, [](L& l, F, A a) { return l.reciprocal(a[0]); }},
      {"rsqrt", 1, [](L& l, F, A a) { return l.reciprocal(l.apply(Op::Sqrt, a[0])); }},
      {"frac", 1, [](L& l, F, A a) { return l.apply(Op::Sub, a[0], l.apply(Op::Trunc, a[0])); }},
      {"relu", 1,
       [](L& l, F, A a) {
         return l.where(l.apply(Op::LessEqual, a[0], l.number(0)), l.number(0), a[0]);
       }},
      {"isnan", 1, [](L& l, F, A a) { return l.apply(Op::NotEqual, a[0], a[0]); }},
      {"isinf", 1, compare_with_infinity, of(Op::Equal)},
      {"isfinite", 1, compare_with_infinity, of(Op::Less)},
      {"type_as", 2, [](L& l, F, A a) { return l.cast(a[0], a[1].type); }},
      {"full_like", 2, full_like},
      {"lerp", 3, lerp},
      {"nan_to_num", 1, nan_to_num},
      {"signbit", 1, signbit},
      {"relu6", 1, [](L& l, F, A a) { return within_0_and_6(l, a[0]); }},
      {"hardswish", 1, hardswish},
      {"mish", 1, mish},
      {"logsigmoid", 1, logsigmoid},
      {"widen", 2, widen},
      {"assign", 2, assign},
      {"require_number", 1, require_number},
      {"require_tensor", 1, require_tensor},
      {"require_other_dtype", 2, require_other_dtype},
  };
  for (int op = 0; op < std::ssize(kOps); ++op)
    functions.push_back({kOps[op].name, kOps[op].arity, primitive, op});
  for (int type = 0; type < kDTypeCount; ++type)
    functions.push_back({name_of(static_cast<DType>(type)), 1, cast, type});
  std::ranges::sort(functions, {}, &Function::name);
  return functions;
}

}  // namespace

const Function* find_function(std::string_view name) {
  static const std::vector<Function> functions = list_functions();
  const auto found = std::ranges::lower_bound(functions, name, {}, &Function::name);
  return found != functions.end() && found->name == name ? &*found : nullptr;
}

ShapeSources shape_sources(const Syntax& syntax) {
  ShapeSources found;
  std::vector<OperandSet> of_terms;
  for (const Term& term : syntax.terms) {
    OperandSet sources;
    if (term.parameter >= 0) sources.set(term.parameter);
    const int shaping = term.function == nullptr           ? 0
                        : term.function->name == "type_as" ? 1
                                                           : term.function->arity;
    for (int i = 0; i < shaping; ++i) sources |= of_terms[term.arguments[i]];
    of_terms.push_back(sources);
    if (shaping > 0 && term.function->name == "assign" && sources != of_terms[term.arguments[0]])
      found.assignments.push_back({of_terms[term.arguments[0]], sources, term.offset});
  }
  for (const int result : syntax.results) found.results.push_back(of_terms[result]);
  return found;
}

TypedProgram lower(const Syntax& syntax, std::span<const Operand> inputs, DType default_float) {
  TypedProgram program{{inputs.begin(), inputs.end()}, {}, {}, {}};
  Graph& graph = program.graph;
  Lowering lowering(program, default_float);
  std::vector<Value> values;
  for (const Term& term : syntax.terms) {
    if (term.parameter >= 0) {
      const auto [type, strength] = inputs[term.parameter];
      values.push_back({graph.input(term.parameter, type), type, strength});
    } else if (term.function == nullptr) {
      const DType type = term.literal_type;
      const NodeId node = is_floating(type) ? graph.constant(type, term.real)
                                            : graph.integer(working_type(type), term.integer);
      values.push_back({node, type, Strength::Number});
    } else {
      const Value arguments[] = {values[term.arguments[0]], values[term.arguments[1]],
                                 values[term.arguments[2]]};
      try {
        values.push_back(lowering.lower(term, arguments));
      } catch (const BadTypes& error) {
        throw ProgramError(syntax.text, term.offset,
                           std::string(term.function->name) + ' ' + error.cause);
      }
    }
  }
  for (const int result : syntax.results) {
    const DType type = lowering.common_type({&values[result], 1}, Strength::ZeroDim);
    program.outputs.push_back({lowering.as(values[result], type), type});
  }
  return program;
}

}  // namespace thops::fuse
