#include "core/fusion/derivative.h"

#include <cmath>
#include <numbers>

namespace thops::fuse {
namespace {

// A node that operators can be written on, so that the rules read as formulas.
struct Expr {
  Graph* graph;
  NodeId id;

  Expr constant(double value) const { return {graph, graph->constant_like(id, value)}; }
  Expr operator()(Op op) const { return {graph, graph->apply(op, id)}; }
  Expr operator()(Op op, Expr other) const { return {graph, graph->apply(op, id, other.id)}; }
  Expr choose(Expr a, Expr b) const { return {graph, graph->apply(Op::Where, id, a.id, b.id)}; }
  Expr to(DType type) const { return {graph, graph->convert(id, type)}; }

  Expr operator-() const { return (*this)(Op::Neg); }
  Expr operator+(Expr other) const { return (*this)(Op::Add, other); }
  Expr operator-(Expr other) const { return (*this)(Op::Sub, other); }
  Expr operator*(Expr other) const { return (*this)(Op::Mul, other); }
  Expr operator/(Expr other) const { return (*this)(Op::Div, other); }
  Expr operator*(double factor) const { return *this * constant(factor); }
};

// A derivative that counts only where its mask holds. Multiplying by zero instead would let the
// NaN of a branch that is not taken through, as in where(x > 0, sqrt(x), 0).
struct Flow {
  NodeId value = kNoNode;
  NodeId mask = kNoNode;
};

// `d` times the partial derivative of node `id` by one operand. Ties and kinks are as in torch.
Flow chain(Graph& graph, NodeId id, int operand, NodeId derivative) {
  using enum Op;
  const Node node = graph[id];
  const Expr d{&graph, derivative};
  const Expr y{&graph, id};
  const Expr a{&graph, node.operands[0]};
  const Expr b{&graph, node.operands[1]};
  const bool is_first = operand == 0;
  const Expr own = is_first ? a : b;
  const Expr other = is_first ? b : a;
  const Expr zero = y.constant(0);
  const Expr one = y.constant(1);
  const auto sign = [&](Expr x) {
    return zero(Less, x).to(node.type) - x(Less, zero).to(node.type);
  };
  const auto unless = [&](Expr condition) { return condition(Equal, condition.constant(0)).id; };
  const auto bell = [&] { return (-(a * a))(Exp) * (2 * std::numbers::inv_sqrtpi); };
  // clang-format off
  switch (node.op) {
    case Add: case Narrow: return {d.id};
    case Sub: return {(is_first ? d : -d).id};
    case Mul: return {(d * other).id};
    case Fma: return {(operand == 2 ? d : d * other).id};
    case Div: return {(is_first ? d / b : -d * (y / b)).id};
    case Neg: return {(-d).id};
    case Abs: return {(d * sign(a)).id};
    case Copysign: return is_first ? Flow{(d * sign(a) * one(Copysign, b)).id} : Flow{};
    case Where: return {d.id, operand == 1 ? a.id : unless(a)};
    case Minimum: return {a(Equal, b).choose(d * 0.5, d).id, unless(other(Less, own))};
    case Maximum: return {a(Equal, b).choose(d * 0.5, d).id, unless(own(Less, other))};
    case ClampMin: return {d.id, (is_first ? b(LessEqual, a) : a(Less, b)).id};
    case ClampMax: return {d.id, (is_first ? a(LessEqual, b) : b(Less, a)).id};
    case Fmod: return {(is_first ? d : -d * a(TruncDivide, b)).id};
    case Remainder: return {(is_first ? d : -d * a(FloorDivide, b)).id};
    case Pow:
      if (!is_first) return {(d * (y * a(Log))).id, unless(a(Equal, zero)(And, zero(LessEqual, b)))};
      if (const std::optional<double> exponent = graph.constant_value(b.id))
        return *exponent == 0 ? Flow{} : Flow{(d * (b * a(Pow, y.constant(*exponent - 1)))).id};
      return {(d * (b * a(Pow, b - one))).id, b(NotEqual, zero).id};
    case Sqrt: return {(d / (y * 2)).id};
    case Hypot: return {(d * (own / y)).id};
    case Exp: return {(d * y).id};
    case Exp2: return {(d * y * std::numbers::ln2).id};
    case Expm1: return {(d * (y + one)).id};
    case Log: return {(d / a).id};
    case Log2: return {(d / (a * std::numbers::ln2)).id};
    case Log10: return {(d / (a * std::numbers::ln10)).id};
    case Log1p: return {(d / (a + one)).id};
    case Sin: return {(d * a(Cos)).id};
    case Cos: return {(d * -a(Sin)).id};
    case Tan: return {(d * (one + y * y)).id};
    case Asin: return {(d / (one - a * a)(Sqrt)).id};
    case Acos: return {(-d / (one - a * a)(Sqrt)).id};
    case Atan: return {(d / (one + a * a)).id};
    case Atan2: return {(d * (is_first ? b : -a) / (a * a + b * b)).id, (a * a + b * b)(NotEqual, zero).id};
    case Sinh: return {(d * a(Cosh)).id};
    case Cosh: return {(d * a(Sinh)).id};
    case Tanh: return {(d * (one - y * y)).id};
    case Asinh: return {(d / (a * a + one)(Sqrt)).id};
    case Acosh: return {(d / (a * a - one)(Sqrt)).id};
    case Atanh: return {(d / (one - a * a)).id};
    case Erf: return {(d * bell()).id};
    case Erfc: return {(-d * bell()).id};
    case Sigmoid: return {(d * (one - y) * y).id};
    default: return {};  // steps, whose slope is 0
  }
  // clang-format on
}

NodeId masked(Graph& graph, Flow flow) {
  if (flow.mask == kNoNode) return flow.value;
  return graph.apply(Op::Where, flow.mask, flow.value, graph.constant_like(flow.value, 0));
}

// Adds to `total` what `flow` gives on its way between node `id` and one operand, in either
// direction. It ends in `type`.
void pass_on(Graph& graph, NodeId id, int operand, Flow flow, DType type, Flow& total) {
  Flow part = graph[id].op == Op::Convert ? Flow{graph.convert(flow.value, type)}
                                          : chain(graph, id, operand, flow.value);
  if (part.value == kNoNode) return;
  if (flow.mask != kNoNode)
    part.mask = part.mask == kNoNode ? flow.mask : graph.apply(Op::And, flow.mask, part.mask);
  if (total.value == kNoNode) {
    total = part;
  } else if (total.mask == part.mask) {
    total.value = graph.apply(Op::Add, total.value, part.value);
  } else {
    const NodeId before = masked(graph, total);
    total.value = graph.apply(Op::Add, before, masked(graph, part));
    total.mask = total.mask == kNoNode || part.mask == kNoNode
                     ? kNoNode
                     : graph.apply(Op::Or, total.mask, part.mask);
  }
}

std::vector<OperandSet> inputs_reached(const TypedProgram& program) {
  std::vector<OperandSet> reached(program.graph.size());
  for (NodeId id = 0; id < program.graph.size(); ++id) {
    const Node node = program.graph[id];
    if (!is_floating(node.type) || node.op == Op::Detach) continue;
    if (node.op == Op::Input) reached[id].set(node.payload);
    for (const NodeId operand : node.used_operands()) reached[id] |= reached[operand];
  }
  return reached;
}

}  // namespace

std::vector<OperandSet> differentiable_inputs(const TypedProgram& program) {
  const std::vector<OperandSet> reached = inputs_reached(program);
  std::vector<OperandSet> of_outputs;
  of_outputs.reserve(program.outputs.size());
  for (const Output& output : program.outputs) of_outputs.push_back(reached[output.node]);
  return of_outputs;
}

Derivative gradients(const TypedProgram& program, const OperandSet& of_outputs,
                     const OperandSet& to_inputs) {
  Graph graph = program.graph;
  const std::vector<OperandSet> reached = inputs_reached(program);
  const auto is_wanted = [&](NodeId id) { return (reached[id] & to_inputs).any(); };
  std::vector<Flow> flows(graph.size());
  for (size_t i = 0; i < program.outputs.size(); ++i) {
    if (!of_outputs[i]) continue;
    const NodeId seed =
        graph.input(static_cast<int>(program.inputs.size() + i), program.outputs[i].type);
    NodeId& total = flows[program.outputs[i].node].value;
    total = total == kNoNode ? seed : graph.apply(Op::Add, total, seed);
  }
  std::vector<Output> outputs;
  std::vector<int> results;
  for (NodeId id = program.graph.size() - 1; id >= 0; --id) {
    const Node node = graph[id];
    if (flows[id].value == kNoNode || !is_wanted(id)) continue;
    if (node.op == Op::Input) {
      outputs.push_back({masked(graph, flows[id]), node.stored});
      results.push_back(static_cast<int>(node.payload));
    }
    for (int i = 0; i < std::ssize(node.used_operands()); ++i) {
      const NodeId operand = node.operands[i];
      if (is_wanted(operand)) pass_on(graph, id, i, flows[id], graph[operand].type, flows[operand]);
    }
  }
  return {restate(graph, outputs), results};
}

Derivative tangents(const TypedProgram& program, const OperandSet& of_outputs,
                    const OperandSet& from_inputs) {
  Graph graph = program.graph;
  const std::vector<OperandSet> reached = inputs_reached(program);
  std::vector<Flow> flows(graph.size());
  for (NodeId id = 0; id < program.graph.size(); ++id) {
    const Node node = graph[id];
    if ((reached[id] & from_inputs).none()) continue;
    if (node.op == Op::Input)
      flows[id].value =
          graph.input(static_cast<int>(std::ssize(program.inputs) + node.payload), node.stored);
    for (int i = 0; i < std::ssize(node.used_operands()); ++i) {
      const Flow flow = flows[node.operands[i]];
      if (flow.value != kNoNode) pass_on(graph, id, i, flow, node.type, flows[id]);
    }
  }
  std::vector<Output> outputs;
  std::vector<int> results;
  for (int i = 0; i < std::ssize(program.outputs); ++i) {
    const auto [node, type] = program.outputs[i];
    if (!of_outputs[i] || flows[node].value == kNoNode) continue;
    outputs.push_back({masked(graph, flows[node]), type});
    results.push_back(i);
  }
  return {restate(graph, outputs), results};
}

}  // namespace thops::fuse
