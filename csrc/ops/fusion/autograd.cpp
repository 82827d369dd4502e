// A derivative calls the operator again with another program, so derivatives nest to any depth.
#include "ops/support/autograd.h"

#include <ATen/ops/zeros.h>

#include <algorithm>

#include "ops/fusion/call.h"
#include "ops/support/derivatives.h"
#include "thops/folds.h"

namespace thops::ops {
namespace {

using at::Tensor;
using fuse::OperandSet;

// What is needed of a tensor that is not saved
struct Likeness {
  c10::SymDimVector shape;
  at::TensorOptions options;

  Likeness() = default;
  explicit Likeness(const Tensor& tensor)
      : shape(tensor.sym_sizes().begin(), tensor.sym_sizes().end()), options(tensor.options()) {}

  Tensor zeros() const { return at::zeros_symint(shape, options); }
};

// The reverse of broadcasting, with our own sum so that both devices add in one order.
Tensor summed_to(const Tensor& gradient, const Likeness& input) {
  const int64_t added = gradient.dim() - std::ssize(input.shape);
  std::vector<int64_t> dims;
  for (int64_t dim = 0; dim < gradient.dim(); ++dim) {
    if (dim < added || (TORCH_GUARD_OR_FALSE(input.shape[dim - added].sym_eq(1)) &&
                        !TORCH_GUARD_OR_FALSE(gradient.sym_size(dim).sym_eq(1))))
      dims.push_back(dim);
  }
  const Tensor summed = dims.empty()
                            ? gradient
                            : thops::sum(gradient, dims, /*keepdim=*/true).view_symint(input.shape);
  return summed.to(input.options.device());
}

// The derivatives of one group of outputs. Groups stay apart: a gradient of a smaller shape would
// be counted once for each time that it is broadcast.
struct GroupDerivatives {
  std::shared_ptr<const SpecialisedProgram> program;
  std::vector<at::Scalar> numbers;  // by parameter
  std::vector<Likeness> inputs;
  std::vector<int> outputs;
  bool contract;

  // `seeds` go by position, as fuse::Derivative counts them.
  Tensors run(const fuse::Derivative& derivative, const Tensors& saved,
              const Tensors& seeds) const {
    if (derivative.results.empty()) return {};
    std::vector<FusedArgument> arguments;
    arguments.reserve(derivative.program.parameters.size());
    for (const size_t position : derivative.program.parameters) {
      arguments.push_back(position < saved.size()
                              ? FusedArgument{saved[position], numbers[position]}
                              : FusedArgument{seeds[position - saved.size()]});
    }
    TORCH_CHECK(arguments.size() <= fuse::kMaxOperands, "thops::fused(): the derivative needs ",
                arguments.size(), " inputs, but a program may have at most ", fuse::kMaxOperands);
    return call_fused(derivative.program.text, arguments, contract);
  }

  Tensors backward(const Tensors& grads, const Tensors& saved,
                   const std::vector<bool>& wanted) const {
    Tensors seeds(program->typed.outputs.size());
    OperandSet seeded;
    OperandSet targets;
    for (size_t i = 0; i < outputs.size(); ++i) {
      seeds[outputs[i]] = grads[i];
      seeded[outputs[i]] = grads[i].defined();
      if (grads[i].defined()) targets |= program->differentiable[outputs[i]];
    }
    for (size_t i = 0; i < wanted.size(); ++i) targets[i] = targets[i] && wanted[i];
    const auto derivative = program->gradients(seeded, targets);
    const Tensors computed = run(*derivative, saved, seeds);
    Tensors gradients(inputs.size());
    for (size_t i = 0; i < computed.size(); ++i)
      gradients[derivative->results[i]] = summed_to(computed[i], inputs[derivative->results[i]]);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (targets[i] && !gradients[i].defined()) gradients[i] = inputs[i].zeros();
    }
    return gradients;
  }

  Tensors forward(const Tensors& tangents, const Tensors& primals, const Tensors& results) const {
    OperandSet seeded;
    OperandSet targets;
    for (size_t i = 0; i < tangents.size(); ++i) seeded[i] = tangents[i].defined();
    for (const int output : outputs) targets.set(output);
    const auto derivative = program->tangents(targets, seeded);
    const Tensors computed = run(*derivative, primals, tangents);
    Tensors all;
    for (size_t i = 0, next = 0; i < outputs.size(); ++i) {
      const bool is_zero = next == computed.size() || derivative->results[next] != outputs[i];
      all.push_back(is_zero ? Likeness(results[i]).zeros()
                            : computed[next++].to(results[i].device()).expand_as(results[i]));
    }
    return all;
  }
};

void differentiate(const FusedCall& call, const OutputGroup& group, const Tensors& all_results,
                   bool contract) {
  const SpecialisedProgram& program = *call.program;
  const size_t count = call.arguments.size();
  OperandSet followed;
  for (size_t i = 0; i < count; ++i)
    followed[i] = call.arguments[i].tensor.defined() && wants_derivative(call.arguments[i].tensor);

  const auto rules =
      std::make_shared<GroupDerivatives>(GroupDerivatives{call.program, {}, {}, {}, contract});
  Tensors results;
  OperandSet outputs;
  OperandSet reached;
  for (int i = 0; i < std::ssize(all_results); ++i) {
    if (!group.outputs[i] || (program.differentiable[i] & followed).none()) continue;
    rules->outputs.push_back(i);
    results.push_back(all_results[i]);
    outputs.set(i);
    reached |= program.differentiable[i] & followed;
  }
  if (results.empty()) return;

  // Only inputs are saved, and only those that the gradients read. The rest is computed again.
  Tensors inputs(count);
  Tensors saved(count);
  Tensors primals(count);
  for (size_t i = 0; i < count; ++i) {
    const auto& [tensor, number] = call.arguments[i];
    if (reached[i]) inputs[i] = tensor;
    primals[i] = tensor.defined() && tensor._fw_grad(/*level=*/0).defined()
                     ? tensor._fw_primal(/*level=*/0)
                     : tensor;
    rules->numbers.push_back(number);
    rules->inputs.push_back(reached[i] ? Likeness(tensor) : Likeness());
  }
  const auto gradients = program.gradients(outputs, reached);
  for (const size_t position : gradients->program.parameters) {
    if (position < count) saved[position] = call.arguments[position].tensor;
  }
  const auto backward = [rules](const Tensors& grads, const Tensors& kept,
                                const std::vector<bool>& wanted) {
    return rules->backward(grads, kept, wanted);
  };
  const auto forward = [&](const Tensors& tangents, const Tensors&) {
    return rules->forward(tangents, primals, results);
  };
  Settings settings(rules->numbers.begin(), rules->numbers.end());
  settings.emplace_back(program.serial_number);
  settings.emplace_back(contract);
  settings.insert(settings.end(), rules->outputs.begin(), rules->outputs.end());
  attach_joint_derivatives(results, {"ThopsFusedBackward", inputs, saved, false, backward, forward,
                                     std::move(settings)});
}

}  // namespace

Tensors fused_autograd(std::string_view text, at::TensorList inputs, Numbers numbers,
                       at::IntArrayRef number_positions, bool contract) {
  const std::string line = text_for_tracing(text, inputs, numbers, number_positions);
  Tensors results = below_autograd([&] {
    return dispatch_fused(line.empty() ? text : line, inputs, numbers, number_positions, contract);
  });
  if (std::ranges::none_of(inputs, wants_derivative)) return results;
  const FusedCall call(text, inputs, numbers, number_positions);
  for (const OutputGroup& group : call.groups) differentiate(call, group, results, contract);
  return results;
}

}  // namespace thops::ops
