#include "ops/support/derivatives.h"

#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/functions/utils.h>
#include <torch/csrc/autograd/saved_variable.h>
#include <torch/csrc/dynamo/compiled_autograd.h>

#include <algorithm>
#include <limits>
#include <mutex>
#include <sstream>

#include "ops/support/cast.h"

namespace thops::ops {
namespace {

namespace autograd = torch::autograd;

namespace compiled = torch::dynamo::autograd;

using Formula = decltype(JointDerivatives::backward);

Tensors evaluate(const Formula& formula, const Tensors& grads, const Tensors& saved,
                 const std::vector<bool>& wanted) {
  if (std::ranges::none_of(grads, &at::Tensor::defined)) return Tensors(wanted.size());
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
  return formula(grads, saved, wanted);
}

class FormulaBackward final : public autograd::Node {
 public:
  const char* title = nullptr;
  Formula formula;
  Settings settings;
  std::vector<autograd::SavedVariable> saved;

  std::string name() const override { return title; }

  void release_variables() override {
    const std::lock_guard lock(mutex_);
    for (autograd::SavedVariable& variable : saved) variable.reset_data();
  }

  // As text, since compiled autograd would take numbers for inputs that the graph can vary.
  void compiled_args(compiled::CompiledNodeArgs& key) const override {
    std::ostringstream text;
    text.precision(std::numeric_limits<double>::max_digits10);
    text << title;
    for (const c10::IValue& setting : settings) text << ' ' << setting;
    for (const autograd::Edge& edge : next_edges()) {
      if (!edge.is_valid()) continue;
      const autograd::InputMetadata& input = edge.function->input_metadata(edge.input_nr);
      text << ' ' << input.shape_as_dim_vector() << input.options();
    }
    key.collect(text.str());
    key.collect(wanted());
    key.collect(saved, /*is_output=*/true);
  }

  // Puts a call of the formula in the graph, which the compiler then traces.
  Tensors apply_with_saved(const Tensors& grads, compiled::SwapSavedVariables& swap) override {
    const auto function = [formula = formula, wanted = wanted()](
                              const Tensors& upstream, const std::vector<c10::IValue>& packed) {
      return evaluate(formula, upstream, compiled::PackedArgs(packed).unpack<Tensors>(), wanted);
    };
    const auto& compiler = compiled::getPyCompilerInterface();
    const std::string bound = compiler->bind_function(
        swap.get_py_compiler(), title, function, {compiled::IValuePacker<Tensors>::packed_type()},
        /*is_custom_function=*/true, /*is_traceable=*/true);
    swap.before(saved);
    compiled::PackedArgs packed;
    packed.pack(unpacked());
    using Metadata = std::vector<std::optional<autograd::InputMetadata>>;
    Tensors gradients = compiler->call_function(
        swap.get_py_compiler(), "apply_functional", bound, grads, packed.vec(),
        compiled::IValuePacker<Metadata>::pack(compiled::get_input_metadata(next_edges())));
    swap.after(saved);
    return gradients;
  }

 private:
  Tensors unpacked() {
    Tensors tensors;
    tensors.reserve(saved.size());
    for (const autograd::SavedVariable& variable : saved)
      tensors.push_back(variable.unpack(getptr()));
    return tensors;
  }

  std::vector<bool> wanted() const {
    std::vector<bool> is_wanted(num_outputs());
    for (size_t i = 0; i < is_wanted.size(); ++i) is_wanted[i] = task_should_compute_output(i);
    return is_wanted;
  }

  Tensors apply(Tensors&& grads) override {
    const std::lock_guard lock(mutex_);
    return evaluate(formula, grads, unpacked(), wanted());
  }
};

// torch 2.11 holds nodes by shared_ptr, and newer releases by intrusive_ptr.
template <class Node>
auto make_node() {
  if constexpr (std::is_base_of_v<c10::intrusive_ptr_target, Node>) {
    return c10::make_intrusive<Node>();
  } else {
    // As torch's own, it is freed by a loop: recursion would overflow the stack on a long graph.
    return std::shared_ptr<Node>(new Node, [](Node* node) { deleteNode(node); });
  }
}

// Autograd would round a gradient in float64 for a half type itself, in a way that cast() avoids.
Formula with_halves_rounded(Formula formula, const Tensors& inputs) {
  c10::SmallVector<std::pair<size_t, at::ScalarType>, 2> halves;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].defined() && is_half_type(inputs[i].scalar_type()))
      halves.emplace_back(i, inputs[i].scalar_type());
  }
  if (halves.empty()) return formula;
  return [formula = std::move(formula), halves](const Tensors& grads, const Tensors& saved,
                                                const std::vector<bool>& wanted) {
    Tensors gradients = formula(grads, saved, wanted);
    for (const auto& [i, dtype] : halves) {
      if (gradients[i].defined() && gradients[i].scalar_type() == at::kDouble)
        gradients[i] = cast(gradients[i], dtype);
    }
    return gradients;
  };
}

at::Tensor tangent_of(const at::Tensor& tensor) {
  return tensor.defined() ? tensor._fw_grad(/*level=*/0) : at::Tensor();
}

void attach_tangents(const Tensors& results, const JointDerivatives& derivatives) {
  Tensors tangents;
  tangents.reserve(derivatives.inputs.size());
  for (const at::Tensor& input : derivatives.inputs) tangents.push_back(tangent_of(input));
  if (std::none_of(tangents.begin(), tangents.end(), [](const auto& t) { return t.defined(); }))
    return;
  Tensors primals = derivatives.saved;
  for (at::Tensor& tensor : primals) {
    if (tangent_of(tensor).defined()) tensor = tensor._fw_primal(/*level=*/0);
  }
  if (derivatives.saves_result) primals.insert(primals.end(), results.begin(), results.end());
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
  const Tensors of_results = derivatives.tangent(tangents, primals);
  for (size_t i = 0; i < results.size(); ++i)
    results[i]._set_fw_grad(of_results[i], /*level=*/0, /*is_inplace_op=*/false);
}

}  // namespace

void attach_joint_derivatives(const Tensors& results, JointDerivatives derivatives) {
  if (!autograd::compute_requires_grad(at::ArrayRef<at::Tensor>(derivatives.inputs))) {
    return attach_tangents(results, derivatives);
  }
  const auto node = make_node<FormulaBackward>();
  node->title = derivatives.name;
  node->formula = with_halves_rounded(std::move(derivatives.backward), derivatives.inputs);
  node->settings = std::move(derivatives.settings);
  node->set_next_edges(autograd::collect_next_edges(derivatives.inputs));
  for (const at::Tensor& tensor : derivatives.saved)
    node->saved.emplace_back(tensor, /*is_output=*/false);
  autograd::set_history(results, node);
  attach_tangents(results, derivatives);
  if (!derivatives.saves_result) return;
  for (const at::Tensor& result : results) node->saved.emplace_back(result, /*is_output=*/true);
}

void attach_derivatives(const at::Tensor& result, Derivatives derivatives) {
  const auto backward = [formula = std::move(derivatives.backward)](
                            const Tensors& grads, const Tensors& saved,
                            const std::vector<bool>& wanted) {
    return formula(grads[0], saved, wanted);
  };
  const auto tangent = [&](const Tensors& tangents, const Tensors& saved) {
    return Tensors{derivatives.tangent(tangents, saved)};
  };
  attach_joint_derivatives(
      {result}, {derivatives.name, std::move(derivatives.inputs), std::move(derivatives.saved),
                 derivatives.saves_result, backward, tangent, std::move(derivatives.settings)});
}

}  // namespace thops::ops
