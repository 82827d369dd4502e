// A derivative calls an operator again with another program, so derivatives nest to any depth.
#include "ops/support/autograd.h"

#include <ATen/ops/zeros.h>
#include <c10/util/accumulate.h>

#include <algorithm>
#include <map>

#include "ops/fusion/slices.h"
#include "ops/support/derivatives.h"
#include "thops/folds.h"

namespace thops::ops {
namespace {

using at::Tensor;
using fuse::OperandSet;

// Below this many elements, the terms of a broadcast input's gradient are written out and then
// summed. That has the same bits, and needs no kernel for each length.
constexpr int64_t kFewestFusedTerms = 1 << 14;

// What is needed of a tensor that is not saved
struct Likeness {
  c10::SymDimVector shape;
  at::TensorOptions options;

  Likeness() = default;
  explicit Likeness(const Tensor& tensor)
      : shape(tensor.sym_sizes().begin(), tensor.sym_sizes().end()), options(tensor.options()) {}

  Tensor zeros() const { return at::zeros_symint(shape, options); }

  // Those along which it is stretched to `whole`
  at::DimVector stretched_dims(c10::SymIntArrayRef whole) const {
    const int64_t added = std::ssize(whole) - std::ssize(shape);
    at::DimVector dims;
    for (int64_t dim = 0; dim < std::ssize(whole); ++dim) {
      if ((dim < added || TORCH_GUARD_OR_FALSE(shape[dim - added].sym_eq(1))) &&
          !TORCH_GUARD_OR_FALSE(whole[dim].sym_eq(1)))
        dims.push_back(dim);
    }
    return dims;
  }

  DimSet stretched_set(c10::SymIntArrayRef whole) const {
    const at::DimVector dims = stretched_dims(whole);
    return dims.empty() ? 0 : SliceDims::of("fused", dims, std::ssize(whole)).from_last;
  }

  Tensor from_total(const Tensor& total) const {
    return squeezed_to(total, shape).to(options.device());
  }
};

// The derivatives of the outputs of one pass. Passes stay apart: a gradient of a smaller shape
// would be counted once for each time that it is broadcast.
struct PassDerivatives {
  std::shared_ptr<const SpecialisedProgram> program;
  c10::SymDimVector shape;
  bool contract;
  std::optional<DimSet> dims = {};       // if it has slices
  std::vector<int64_t> summed = {};      // by output
  std::vector<at::Scalar> numbers = {};  // by parameter
  std::vector<Likeness> inputs = {};
  std::vector<int> outputs = {};

  // `values` go by position, as fuse::Derivative counts them.
  Tensors run(const fuse::Derivative& derivative, const Tensors& values,
              std::optional<DimSet> along, at::IntArrayRef sums = {}) const {
    if (derivative.results.empty()) return {};
    FusedArguments arguments;
    for (const size_t position : derivative.program.parameters)
      arguments.push_back({values[position], position < numbers.size() ? numbers[position] : 0});
    TORCH_CHECK(arguments.size() <= fuse::kMaxOperands, "thops::fused(): the derivative needs ",
                arguments.size(), " inputs, but a program may have at most ", fuse::kMaxOperands);
    return along ? call_slices(derivative.program.text, arguments, {shape, *along, sums, contract})
                 : call_fused(derivative.program.text, arguments, contract);
  }

  c10::SymDimVector shape_of_value(bool varies) const {
    return varies ? shape : SliceDims{dims.value_or(0)}.reduce(shape);
  }

  void along_slices(const fuse::GradientRequest& request, const Tensors& values,
                    Tensors& gradients) const {
    const auto derivative = program->gradients(request);
    std::vector<int64_t> sums;
    for (const int input : derivative->results) {
      const c10::SymDimVector terms = shape_of_value(program->typed.inputs[input].spans);
      sums.push_back(static_cast<int64_t>(inputs[input].stretched_set(terms)));
    }
    const Tensors computed = run(*derivative, values, dims, sums);
    for (size_t i = 0; i < computed.size(); ++i)
      gradients[derivative->results[i]] = inputs[derivative->results[i]].from_total(computed[i]);
  }

  void with_written_terms(const fuse::GradientRequest& request, const Tensors& values,
                          Tensors& gradients) const {
    const auto derivative = program->gradients(request);
    const Tensors computed = run(*derivative, values, std::nullopt);
    for (size_t i = 0; i < computed.size(); ++i) {
      const Likeness& input = inputs[derivative->results[i]];
      const at::DimVector stretched = input.stretched_dims(shape);
      gradients[derivative->results[i]] = input.from_total(
          stretched.empty() ? computed[i] : thops::sum(computed[i], stretched, /*keepdim=*/true));
    }
  }

  // The dims along which an input is broadcast become slices. One pass serves all inputs that have
  // those, and the first pass also serves the inputs that have none.
  void elementwise(const fuse::GradientRequest& request, const Tensors& values,
                   Tensors& gradients) const {
    const c10::SymInt terms = c10::multiply_integers(shape);
    std::map<DimSet, OperandSet> alike;
    for (size_t i = 0; i < inputs.size() && shape.size() <= 64; ++i) {
      if (request.to_inputs[i]) alike[inputs[i].stretched_set(shape)].set(i);
    }
    OperandSet whole = alike[0];
    alike.erase(0);
    if (alike.empty() || TORCH_STATICALLY_KNOWN_TRUE(terms.sym_lt(kFewestFusedTerms)))
      return with_written_terms(request, values, gradients);
    for (const auto& [along, totalled] : alike) {
      const auto derivative =
          program->gradients({request.of_outputs, std::exchange(whole, {}) | totalled, totalled});
      const Tensors computed = run(*derivative, values, along);
      for (size_t i = 0; i < computed.size(); ++i)
        gradients[derivative->results[i]] = inputs[derivative->results[i]].from_total(computed[i]);
    }
  }

  // `saved` has the inputs, and then any statistics.
  Tensors backward(const Tensors& grads, Tensors saved, const std::vector<bool>& wanted) const {
    // The statistics have no derivatives, so a derivative of this one computes them again.
    fuse::GradientRequest request{
        {}, {}, {}, saved.size() > inputs.size() && std::ranges::none_of(saved, wants_derivative)};
    saved.insert(saved.begin() + std::ssize(inputs), program->typed.outputs.size(), Tensor());
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!grads[i].defined()) continue;
      const int output = outputs[i];
      const bool is_summed = !summed.empty() && summed[output] != 0;
      saved[inputs.size() + output] =
          is_summed ? grads[i].expand_symint(shape_of_value(program->varies(output))) : grads[i];
      request.of_outputs.set(output);
      request.to_inputs |= program->differentiable[output];
    }
    for (size_t i = 0; i < wanted.size(); ++i)
      request.to_inputs[i] = request.to_inputs[i] && wanted[i];
    Tensors gradients(inputs.size());
    dims ? along_slices(request, saved, gradients) : elementwise(request, saved, gradients);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (request.to_inputs[i] && !gradients[i].defined()) gradients[i] = inputs[i].zeros();
    }
    return gradients;
  }

  Tensors forward(const Tensors& tangents, Tensors primals, const Tensors& results) const {
    OperandSet seeded;
    OperandSet targets;
    for (size_t i = 0; i < tangents.size(); ++i) seeded[i] = tangents[i].defined();
    for (const int output : outputs) targets.set(output);
    const auto derivative = program->tangents(targets, seeded);
    std::vector<int64_t> sums;
    for (size_t i = 0; !summed.empty() && i < derivative->results.size(); ++i)
      sums.push_back(summed[derivative->results[i]]);
    primals.insert(primals.end(), tangents.begin(), tangents.end());
    const Tensors computed = run(*derivative, primals, dims, sums);
    Tensors all;
    for (size_t i = 0, next = 0; i < outputs.size(); ++i) {
      const bool is_zero = next == computed.size() || derivative->results[next] != outputs[i];
      all.push_back(is_zero ? Likeness(results[i]).zeros()
                            : computed[next++].to(results[i].device()).expand_as(results[i]));
    }
    return all;
  }
};

// Which of a pass's outputs and inputs a derivative flows through.
fuse::GradientRequest followed_in(const MatchedCall& call, const OperandSet& outputs) {
  OperandSet followed;
  for (size_t i = 0; i < call.arguments.size(); ++i)
    followed[i] = wants_derivative(call.arguments[i].tensor);
  fuse::GradientRequest request;
  for (size_t i = 0; i < call.program->differentiable.size(); ++i) {
    const OperandSet reached = call.program->differentiable[i] & followed;
    request.of_outputs[i] = outputs[i] && reached.any();
    if (outputs[i]) request.to_inputs |= reached;
  }
  return request;
}

void differentiate(const MatchedCall& call, const fuse::GradientRequest& followed,
                   PassDerivatives given, const Tensors& all_results,
                   const Tensors& statistics = {}) {
  const auto rules = std::make_shared<PassDerivatives>(std::move(given));
  const size_t count = call.arguments.size();
  Tensors results;
  for (int i = 0; i < std::ssize(all_results); ++i) {
    if (!followed.of_outputs[i]) continue;
    rules->outputs.push_back(i);
    results.push_back(all_results[i]);
  }
  if (results.empty()) return;

  // Only inputs and statistics are saved, and only those that the gradients read. The rest is
  // computed again.
  Tensors inputs(count);
  Tensors saved(count);
  Tensors primals(count);
  for (size_t i = 0; i < count; ++i) {
    const auto& [tensor, number] = call.arguments[i];
    if (followed.to_inputs[i]) inputs[i] = tensor;
    primals[i] = tensor.defined() && tensor._fw_grad(/*level=*/0).defined()
                     ? tensor._fw_primal(/*level=*/0)
                     : tensor;
    rules->numbers.push_back(number);
    rules->inputs.push_back(followed.to_inputs[i] ? Likeness(tensor) : Likeness());
  }
  const auto gradients = call.program->gradients(followed);
  for (const size_t position : gradients->program.parameters) {
    if (position < count) saved[position] = call.arguments[position].tensor;
  }
  saved.insert(saved.end(), statistics.begin(), statistics.end());
  const auto backward = [rules](const Tensors& grads, const Tensors& kept,
                                const std::vector<bool>& wanted) {
    return rules->backward(grads, kept, wanted);
  };
  const auto forward = [&](const Tensors& tangents, const Tensors&) {
    return rules->forward(tangents, primals, results);
  };
  Settings settings(rules->numbers.begin(), rules->numbers.end());
  settings.insert(settings.end(), {call.program->serial_number, rules->contract, rules->summed,
                                   static_cast<int64_t>(rules->dims.value_or(0))});
  settings.insert(settings.end(), rules->shape.begin(), rules->shape.end());
  settings.insert(settings.end(), rules->outputs.begin(), rules->outputs.end());
  attach_joint_derivatives(results, {"ThopsFusedBackward", inputs, saved, false, backward, forward,
                                     std::move(settings)});
}

}  // namespace

Tensors fused_autograd(std::string_view text, at::TensorList inputs, Numbers numbers,
                       at::IntArrayRef number_positions, bool contract) {
  if (parsed_program(text)->has_slices())
    return fused_along_last(text, inputs, numbers, number_positions, contract);
  const std::string line = text_for_tracing(text, inputs, numbers, number_positions);
  Tensors results = below_autograd([&] {
    return dispatch_fused(line.empty() ? text : line, inputs, numbers, number_positions, contract);
  });
  if (std::ranges::none_of(inputs, wants_derivative)) return results;
  const FusedCall call(text, inputs, numbers, number_positions);
  for (const OutputGroup& group : call.groups) {
    differentiate(call, followed_in(call, group.outputs), {call.program, group.shape, contract},
                  results);
  }
  return results;
}

Tensors slices_autograd(const SlicesRequest& request) {
  if (std::ranges::none_of(request.inputs, wants_derivative))
    return below_autograd([&] { return dispatch_slices(request); });
  const SlicesCall call(request);
  const Domain& domain = request.domain;
  const fuse::GradientRequest followed = followed_in(call, OperandSet().set());
  const size_t count = call.program->typed.outputs.size();
  const size_t first_statistic = call.arguments.size() + count;

  // The forward pass keeps the results of its reductions, which spares the backward one their
  // rounds.
  const auto gradients =
      call.program->gradients({followed.of_outputs, followed.to_inputs, {}, true});
  const std::vector<int>& positions = gradients->program.parameters;
  const std::span<const int> kept(
      std::ranges::lower_bound(positions, static_cast<int>(first_statistic)), positions.end());
  const bool keeps = !kept.empty() && c10::GradMode::is_enabled() &&
                     std::max(count + kept.size(), positions.size()) <= fuse::kMaxOperands;
  const auto extended = keeps ? call.program->with_statistics(*gradients) : nullptr;
  at::DimVector summed(domain.summed);
  if (keeps && !summed.empty()) summed.resize(count + kept.size(), 0);
  Tensors results = below_autograd([&] {
    return dispatch_slices({keeps ? extended->text : request.text,
                            request.inputs,
                            request.numbers,
                            request.number_positions,
                            {domain.shape, domain.dims, summed, domain.contract}});
  });
  Tensors statistics(keeps ? kept.back() + 1 - first_statistic : 0);
  for (size_t i = count; i < results.size(); ++i)
    statistics[kept[i - count] - first_statistic] = std::move(results[i]);
  results.resize(count);
  differentiate(call, followed,
                {call.program, c10::SymDimVector(domain.shape), domain.contract, domain.dims,
                 domain.summed.vec()},
                results, statistics);
  return results;
}

}  // namespace thops::ops
