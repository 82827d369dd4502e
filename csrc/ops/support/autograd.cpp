#include "ops/support/autograd.h"

#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/ops/zeros_like.h>
#include <c10/core/GradMode.h>

#include "ops/support/derivatives.h"

namespace thops::ops {

bool wants_derivative(const at::Tensor& input) {
  if (!input.defined()) return false;
  return (input.requires_grad() && c10::GradMode::is_enabled()) ||
         input._fw_grad(/*level=*/0).defined();
}

at::Tensor add_at(at::Tensor total, c10::SymIntArrayRef sizes, int64_t dim,
                  const at::Tensor& indices, const at::Tensor& amounts) {
  if (!at::areAnyTensorSubclassLike({indices, amounts})) {
    if (!total.defined()) total = amounts.new_zeros_symint(sizes);
    return total.scatter_add_(dim, indices, amounts);
  }
  // Zeros that come from the amounts are batched or sharded as those are.
  if (!total.defined())
    total = at::zeros_like(amounts.sum(dim, /*keepdim=*/true)).expand_symint(sizes);
  return total.scatter_add(dim, indices, amounts);
}

void attach_selection(const at::Tensor& values, const at::Tensor& input, int64_t dim,
                      const at::Tensor& indices, bool keepdim) {
  const bool is_dropped = !keepdim && input.dim() > 0;
  const auto with_dim = [=](const at::Tensor& tensor) {
    return is_dropped ? tensor.unsqueeze(dim) : tensor;
  };
  const auto backward = [=, sizes = input.sym_sizes().vec()](const at::Tensor& grad,
                                                             const Tensors& saved,
                                                             const std::vector<bool>&) {
    return Tensors{add_at({}, sizes, dim, with_dim(saved[0]), with_dim(grad))};
  };
  const auto tangent = [&](const Tensors& tangents, const Tensors&) {
    const at::Tensor taken = tangents[0].gather(dim, with_dim(indices));
    return is_dropped ? taken.squeeze(dim) : taken;
  };
  attach_derivatives(
      values,
      {"ThopsSelectionBackward", {input}, {indices}, false, backward, tangent, {dim, is_dropped}});
}

}  // namespace thops::ops
