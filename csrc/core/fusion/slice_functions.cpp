// The functions of the language that work along slices. An operand that does not span the slices is
// a slice of one element, as it is in eager torch.
#include "core/fusion/values.h"

namespace thops::fuse {
namespace {

using L = Lowering;
using F = const Function&;
using A = const Value*;

Value with_node(Value like, NodeId node) {
  like.node = node;
  return like;
}

// It does not round to a half type.
Value as_type(L& l, Value value, DType type) {
  return {l.as(value, type), type, std::max(value.strength, Strength::ZeroDim), value.spans};
}

Value as_float(L& l, Value value) {
  return as_type(l, value, is_floating(value.type) ? value.type : l.setting().default_float);
}

Value require_float(Value value) {
  if (is_floating(value.type)) return value;
  throw BadTypes{"has an operand of " + std::string(name_of(value.type)) +
                 ", but takes floats: cast it"};
}

Value require_one_each(Value value, const char* role) {
  if (!value.spans) return value;
  throw BadTypes{std::string("has ") + role + " for each element, but takes one for each slice"};
}

Value evaluate(L& l, const Syntax& formula, std::initializer_list<Value> arguments) {
  return l.lower(formula, arguments)[0];
}

Value total(L& l, F, A a) {
  const DType type = is_floating(a[0].type) ? DType::Float64 : DType::Int64;
  const Value wide = as_type(l, a[0], type);
  if (!a[0].spans) return l.apply(Op::Add, wide, l.number(0));
  return with_node(wide, l.graph().reduce(Op::Total, is_floating(type) ? a[0].node : wide.node));
}

Value sum(L& l, F function, A a) {
  const Value wide = total(l, function, a);
  return is_floating(a[0].type) ? as_type(l, wide, a[0].type) : wide;
}

Value mean(L& l, F, A a) {
  const Value x = require_float(a[0]);
  return x.spans ? with_node(x, l.graph().reduce(Op::Mean, x.node))
                 : l.apply(Op::Add, x, l.number(0));
}

Value amax(L& l, F, A a) {
  return a[0].spans ? with_node(a[0], l.graph().reduce(Op::Peak, a[0].node)) : a[0];
}

Value amin(L& l, F, A a) {
  if (!a[0].spans) return a[0];
  Graph& graph = l.graph();
  const DType type = working_type(a[0].type);
  const auto reversed = [&](NodeId id) {
    return is_floating(type) ? graph.apply(Op::Neg, id)
                             : graph.apply(Op::Xor, id, graph.integer(type, -1));
  };
  return with_node(a[0], reversed(graph.reduce(Op::Peak, reversed(a[0].node))));
}

// Its derivative takes the peak for a constant.
Value excess(L& l, F, A a) {
  const Value x = as_float(l, a[0]);
  if (x.spans) return with_node(x, l.graph().reduce(Op::Excess, x.node));
  static const Syntax formula = parse("x -> expm1(where(isinf(x), 0, x - detach(x)))");
  return evaluate(l, formula, {x});
}

Value logsumexp(L& l, F, A a) {
  static const Syntax formula = parse("x -> detach(amax(x)) + log1p(excess(x))");
  return evaluate(l, formula, {as_float(l, a[0])});
}

Value log_softmax(L& l, F, A a) {
  // The sum leaves out the peak's own 1, beside which small terms would be rounded away. As in
  // torch, an infinite peak gives NaN.
  static const Syntax formula =
      parse("x -> peak = detach(amax(x)); (x - peak) - (log1p(excess(x)) + (peak - peak))");
  return evaluate(l, formula, {require_float(a[0])});
}

// One step of Newton's method gives the accuracy of a division in fewer instructions. A half type's
// rounding would hide it.
Value normalise(L& l, F, A a) {
  static const Syntax for_halves = parse("e, all -> e * reciprocal(all)");
  static const Syntax for_others = parse(
      "e, all -> inverse = reciprocal(all); near = e * inverse;"
      "fma(detach(fma(near, -all, e)), detach(inverse), near)");
  return evaluate(l, width_of(a[0].type) == 2 ? for_halves : for_others, {a[0], a[1]});
}

Value softmax(L& l, F, A a) {
  static const Syntax formula = parse(
      "x -> peak = detach(amax(x)); e = lifted_exp(x - peak); normalise(e, sum(e) + (peak - "
      "peak))");
  return evaluate(l, formula, {require_float(a[0])});
}

// The steps of Moments and Spread in core/primitives/fold/rules.h, and so their bits.
template <bool TakesRoot>
Value variance(L& l, F, A a) {
  static const Syntax scale_of =
      parse("x -> exp2(-clamp(floor(log2(detach(amax(abs(x))))), -1022, 1022))");
  static const Syntax from_mean = parse("x, scale -> x * scale - detach(mean(x)) * scale");
  static const Syntax from_first = parse("x -> float64(x) - float64(detach(take(x, 0)))");
  static const Syntax of_distances = parse(
      "d, correction -> count = float64(length(d)); offset = sum(d);"
      "squares = sum(d * d) - offset * (offset / count);"
      "where(squares < 0, 0, squares) / clamp_min(count - float64(correction), 0)");
  // As in torch, a constant slice has a zero gradient.
  static const Syntax root = parse("variance -> where(variance == 0, 0, sqrt(variance))");

  const Value x = require_float(a[0]);
  const bool is_scaled = x.type == DType::Float64;
  const Value scale = is_scaled ? evaluate(l, scale_of, {x}) : x;
  const Value distances =
      is_scaled ? evaluate(l, from_mean, {x, scale}) : evaluate(l, from_first, {x});
  Value result = evaluate(l, of_distances, {distances, require_one_each(a[1], "a correction")});
  if (TakesRoot) result = evaluate(l, root, {result});
  for (int i = 0; is_scaled && i < (TakesRoot ? 1 : 2); ++i)
    result = l.apply(Op::Mul, result, l.reciprocal(scale));
  return as_type(l, result, x.type);
}

Value take(L& l, F, A a) {
  const Value index = require_one_each(a[1], "an index");
  if (is_floating(index.type) || index.type == DType::Bool)
    throw BadTypes{"has an index of " + std::string(name_of(index.type)) + ", but takes integers"};
  return {l.graph().take(a[0].node, l.as(index, DType::Int64)), a[0].type,
          std::max(a[0].strength, index.strength)};
}

Value position(L& l, F, A a) {
  return {a[0].spans ? l.graph().position() : l.number(0).node, DType::Int64,
          Strength::Dimensioned};
}

// Like a 0-dim tensor, it does not widen what it is combined with.
Value length(L& l, F, A a) {
  return {a[0].spans ? l.graph().length() : l.number(1).node, DType::Int64, Strength::ZeroDim};
}

Value spread(L& l, F, A a) {
  return with_node(a[0], l.graph().spread(a[0].node));
}

Value squeeze(L& l, F function, A a) {
  Value value = require_one_each(a[0], "a value");
  if (value.strength != Strength::Number && l.setting().reduces_all_dims)
    value.strength =
        function.shaping == Shaping::Squeezed ? Strength::ZeroDim : Strength::Dimensioned;
  return value;
}

}  // namespace

std::vector<Function> functions_of_slices() {
  using enum Shaping;
  return {
      {"sum", 1, sum, 0, Reduced},
      {"mean", 1, mean, 0, Reduced},
      {"var", 2, variance<false>, 0, Reduced, true},
      {"std", 2, variance<true>, 0, Reduced, true},
      {"amax", 1, amax, 0, Reduced},
      {"amin", 1, amin, 0, Reduced},
      {"logsumexp", 1, logsumexp, 0, Reduced},
      {"softmax", 1, softmax, 0, Along},
      {"log_softmax", 1, log_softmax, 0, Along},
      {"position", 1, position, 0, Along},
      {"length", 1, length, 0, Reduced},
      {"take", 2, take, 0, Reduced},
      {"squeeze", 1, squeeze, 0, Squeezed},
      {"unsqueeze", 1, squeeze, 0, Unsqueezed},
      {"normalise", 2, normalise},
      {"total", 1, total, 0, Reduced},
      {"excess", 1, excess, 0, Reduced},
      {"spread", 1, spread, 0, Whole},
  };
}

}  // namespace thops::fuse
