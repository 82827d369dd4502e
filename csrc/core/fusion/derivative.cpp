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
  Expr reduced(Op op) const { return {graph, graph->reduce(op, id)}; }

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
    case Add: case Narrow: case Spread: case Vanish: return {d.id};
    case Sub: return {(is_first ? d : -d).id};
    case Mul:
      // A square in a slice saves a rounding. An elementwise program keeps the steps of eager torch.
      if (node.varies && a.id == b.id) return is_first ? Flow{((d + d) * a).id} : Flow{};
      return {(d * other).id};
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
    case Exp: case LiftedExp: return {(d * y).id};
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
    case Total: return {d.to(graph[a.id].type).id};
    case Mean: return {(d / Expr{&graph, graph.length()}.to(node.type)).id};
    case Take: return {d.id, Expr{&graph, graph.position()}(Equal, b).id};
    case Peak: {
      const Expr ties = a(Equal, y)(Or, a(NotEqual, a));
      return {(d / ties.to(node.type).reduced(Total).to(node.type)).id, ties.id};
    }
    case Excess: {
      const Expr peak = a.reduced(Peak)(Detach);
      return {(d * (a - peak(Equal, y.constant(-HUGE_VAL)).choose(zero, peak))(Exp)).id};
    }
    default: return {};  // steps, whose slope is 0
  }
  // clang-format on
}

NodeId masked(Graph& graph, Flow flow) {
  if (flow.mask == kNoNode) return flow.value;
  return graph.apply(Op::Where, flow.mask, flow.value, graph.constant_like(flow.value, 0));
}

// What `flow` gives on its way between node `id` and one operand, in either direction. It ends in
// `type`.
Flow passed_on(Graph& graph, NodeId id, int operand, Flow flow, DType type) {
  Flow part = graph[id].op == Op::Convert ? Flow{graph.convert(flow.value, type)}
                                          : chain(graph, id, operand, flow.value);
  if (part.value != kNoNode && flow.mask != kNoNode)
    part.mask = part.mask == kNoNode ? flow.mask : graph.apply(Op::And, flow.mask, part.mask);
  return part;
}

// The sum over each slice. It counts where any of its terms does.
Flow added_along(Graph& graph, Flow flow, DType type) {
  if (flow.value == kNoNode) return flow;
  if (flow.mask != kNoNode && graph[flow.mask].varies)
    flow = {masked(graph, flow), graph.reduce(Op::Peak, flow.mask)};
  return {graph.convert(graph.reduce(Op::Total, flow.value), type), flow.mask};
}

void add_to(Graph& graph, Flow& total, Flow part) {
  if (part.value == kNoNode) return;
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

std::vector<NodeId> statistics_of(const TypedProgram& program) {
  std::vector<NodeId> statistics;
  for (NodeId id = 0; id < program.graph.size(); ++id) {
    if (is_reduction(program.graph[id].op)) statistics.push_back(id);
  }
  return statistics;
}

Derivative gradients(const TypedProgram& program, const GradientRequest& request) {
  Graph graph = program.graph;
  const std::vector<OperandSet> reached = inputs_reached(program);
  const auto is_wanted = [&](NodeId id) { return (reached[id] & request.to_inputs).any(); };
  std::vector<Flow> flows(graph.size());
  // What a slice's value gets at each position. One reduction adds up all of it.
  std::vector<Flow> spread_flows(graph.size());
  for (size_t i = 0; i < program.outputs.size(); ++i) {
    if (!request.of_outputs[i]) continue;
    const auto [node, type] = program.outputs[i];
    add_to(graph, flows[node],
           {graph.input(static_cast<int>(program.inputs.size() + i), type, graph[node].varies)});
  }
  std::vector<Output> outputs;
  std::vector<int> results;
  for (NodeId id = program.graph.size() - 1; id >= 0; --id) {
    const Node node = graph[id];
    add_to(graph, flows[id], added_along(graph, spread_flows[id], node.type));
    if (flows[id].value == kNoNode || !is_wanted(id)) continue;
    if (node.op == Op::Input) {
      NodeId gradient = masked(graph, flows[id]);
      if (request.totalled[node.payload])
        gradient = added_along(graph, {graph.narrow(gradient, node.stored)}, node.type).value;
      outputs.push_back({node.varies ? graph.spread(gradient) : gradient, node.stored});
      results.push_back(static_cast<int>(node.payload));
    }
    for (int i = 0; i < std::ssize(node.used_operands()); ++i) {
      const NodeId operand = node.operands[i];
      if (!is_wanted(operand)) continue;
      add_to(graph, (node.varies && !graph[operand].varies ? spread_flows : flows)[operand],
             passed_on(graph, id, i, flows[id], graph[operand].type));
    }
  }
  const auto first_statistic = static_cast<int>(program.inputs.size() + program.outputs.size());
  const auto given = request.takes_statistics != 0 ? statistics_of(program) : std::vector<NodeId>();
  return {restate(graph, outputs, 0, given, first_statistic), results};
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
      flows[id].value = graph.input(static_cast<int>(std::ssize(program.inputs) + node.payload),
                                    node.stored, node.varies);
    for (int i = 0; i < std::ssize(node.used_operands()); ++i) {
      const Flow flow = flows[node.operands[i]];
      if (flow.value == kNoNode) continue;
      const Flow part = passed_on(graph, id, i, flow, node.type);
      const bool gathers = is_reduction(node.op) || node.op == Op::Take;
      add_to(graph, flows[id], gathers ? added_along(graph, part, node.type) : part);
    }
  }
  std::vector<Output> outputs;
  std::vector<int> results;
  for (int i = 0; i < std::ssize(program.outputs); ++i) {
    const auto [node, type] = program.outputs[i];
    if (!of_outputs[i] || flows[node].value == kNoNode) continue;
    const NodeId tangent = masked(graph, flows[node]);
    outputs.push_back({graph[node].varies ? graph.spread(tangent) : tangent, type});
    results.push_back(i);
  }
  return {restate(graph, outputs), results};
}

}  // namespace thops::fuse
