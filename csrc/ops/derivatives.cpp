#include "ops/derivatives.h"

#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/functions/utils.h>
#include <torch/csrc/autograd/saved_variable.h>

#include <algorithm>
#include <mutex>

namespace thops::ops {
namespace {

namespace autograd = torch::autograd;

class FormulaBackward final : public autograd::Node {
 public:
  const char* title = nullptr;
  decltype(JointDerivatives::backward) formula;
  std::vector<autograd::SavedVariable> saved;

  std::string name() const override { return title; }

  void release_variables() override {
    const std::lock_guard lock(mutex_);
    for (autograd::SavedVariable& variable : saved) variable.reset_data();
  }

 private:
  Tensors apply(Tensors&& grads) override {
    const std::lock_guard lock(mutex_);
    if (std::ranges::none_of(grads, &at::Tensor::defined)) return Tensors(num_outputs());
    Tensors unpacked;
    unpacked.reserve(saved.size());
    for (const autograd::SavedVariable& variable : saved)
      unpacked.push_back(variable.unpack(getptr()));
    std::vector<bool> wanted(num_outputs());
    for (size_t i = 0; i < wanted.size(); ++i) wanted[i] = task_should_compute_output(i);
    const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
    return formula(grads, unpacked, wanted);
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
  node->formula = std::move(derivatives.backward);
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
                 derivatives.saves_result, backward, tangent});
}

}  // namespace thops::ops
