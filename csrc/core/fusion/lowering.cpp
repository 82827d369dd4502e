#include "core/fusion/lowering.h"

#include <algorithm>
#include <cmath>

#include "core/fusion/values.h"

namespace thops::fuse {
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
      {"type_as", 2, [](L& l, F, A a) { return l.cast(a[0], a[1].type); }, 0, Shaping::First},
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
  std::ranges::copy(functions_of_slices(), std::back_inserter(functions));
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

std::vector<Value> Lowering::lower(const Syntax& syntax, Values parameters) {
  const bool is_users = term_ == nullptr;
  std::vector<Value> values;
  for (const Term& term : syntax.terms) {
    if (term.parameter >= 0) {
      values.push_back(parameters[term.parameter]);
    } else if (term.function == nullptr) {
      const DType type = term.literal_type;
      const NodeId node = is_floating(type) ? graph_.constant(type, term.real)
                                            : graph_.integer(working_type(type), term.integer);
      values.push_back({node, type, Strength::Number});
    } else {
      const Function& function = *term.function;
      const Value arguments[] = {values[term.arguments[0]], values[term.arguments[1]],
                                 values[term.arguments[2]]};
      if (is_users) term_ = &term;
      try {
        values.push_back(function.lower(*this, function, arguments));
      } catch (const BadTypes& error) {
        if (!is_users) throw;
        throw ProgramError(syntax.text, term.offset,
                           std::string(function.name) + ' ' + error.cause);
      }
      values.back().spans =
          function.shaping == Shaping::Whole ||
          (function.shaping != Shaping::Reduced &&
           std::ranges::any_of(Values(arguments, function.shaping_arguments()), &Value::spans));
    }
  }
  std::vector<Value> results;
  results.reserve(syntax.results.size());
  for (const int result : syntax.results) results.push_back(values[result]);
  return results;
}

TypedProgram lower(const Syntax& syntax, std::span<const Operand> inputs, const Setting& setting) {
  TypedProgram program{{inputs.begin(), inputs.end()}, {}, {}, {}};
  Graph& graph = program.graph;
  std::vector<Value> parameters;
  for (const auto [type, strength, spans] : inputs) {
    const auto position = static_cast<int>(parameters.size());
    parameters.push_back({graph.input(position, type, spans), type, strength, spans});
  }
  Lowering lowering(program, setting);
  for (const Value& result : lowering.lower(syntax, parameters)) {
    const DType type = lowering.common_type({&result, 1}, Strength::ZeroDim);
    const NodeId node = lowering.as(result, type);
    program.outputs.push_back({result.spans ? graph.spread(node) : node, type});
  }
  return program;
}

}  // namespace thops::fuse
