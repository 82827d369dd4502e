// The layers, and the Euclidean norm. All of them add floats, and so need `sums`.
#include "thops/layers.h"

#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/autocast_mode.h>
#include <ATen/ops/_log_softmax_backward_data_ops.h>
#include <ATen/ops/_log_softmax_ops.h>
#include <ATen/ops/_softmax_backward_data_ops.h>
#include <ATen/ops/_softmax_ops.h>
#include <ATen/ops/cross_entropy_loss_compositeimplicitautograd_dispatch.h>
#include <ATen/ops/cross_entropy_loss_ops.h>
#include <ATen/ops/layer_norm_compositeimplicitautograd_dispatch.h>
#include <ATen/ops/layer_norm_ops.h>
#include <ATen/ops/linalg_vector_norm_ops.h>
#include <ATen/ops/rms_norm_compositeimplicitautograd_dispatch.h>
#include <ATen/ops/rms_norm_ops.h>

#include "ops/accelerate/gains.h"
#include "ops/accelerate/routes.h"
#include "ops/layers/softmax.h"
#include "ops/support/checks.h"
#include "thops/folds.h"

namespace thops::ops {
namespace {

using at::Tensor;
using c10::DispatchKey;
using c10::DispatchKeySet;

// The results of a contiguous input lie alike in both libraries.
bool is_our_layer(Layer layer, const Tensor& self, at::OptionalIntArrayRef dims) {
  const int64_t length = fold_length_if_ours(self, dims);
  if (length == 0 || !self.is_contiguous()) return false;
  const bool is_along_rows = !dims || dims->empty() || std::ranges::any_of(*dims, [&](int64_t dim) {
    return self.stride(dim) == 1;
  });
  return layer_gains(layer, self, length, is_along_rows);
}

bool is_plain_beside(const Tensor& other, const Tensor& self, at::ScalarType dtype,
                     at::IntArrayRef sizes) {
  return !at::isTensorSubclassLike(other) && other.layout() == at::kStrided && !other.is_nested() &&
         other.device() == self.device() && other.scalar_type() == dtype && other.sizes() == sizes;
}

bool is_absent_or_plain(const OptionalTensor& other, const Tensor& self, at::IntArrayRef sizes) {
  return !is_given(other) || is_plain_beside(*other, self, self.scalar_type(), sizes);
}

// ATen widens only float16, and only on a GPU.
bool may_widen(const Tensor& self, at::ScalarType narrow) {
  return self.is_cuda() && narrow == at::kHalf;
}

template <class Aten, bool IsLog>
Tensor route_softmax(DispatchKeySet keys, const Tensor& self, int64_t dim, bool widens) {
  if (is_our_layer(IsLog ? Layer::LogSoftmax : Layer::Softmax, self, dim) &&
      (!widens || may_widen(self, self.scalar_type())))
    return (IsLog ? thops::log_softmax : thops::softmax)(self, dim,
                                                         widens ? at::kFloat : self.scalar_type());
  return Aten::redispatch(below(keys), self, dim, widens);
}

template <class Aten, bool IsLog>
Tensor route_softmax_gradient(DispatchKeySet keys, const Tensor& grad, const Tensor& result,
                              int64_t dim, at::ScalarType dtype) {
  if (is_our_layer(Layer::SoftmaxGradient, result, dim) &&
      is_plain_beside(grad, result, result.scalar_type(), result.sizes()) &&
      (dtype == result.scalar_type() ||
       (may_widen(result, dtype) && result.scalar_type() == at::kFloat)))
    return softmax_gradient(IsLog, grad, result, dim, dtype);
  return Aten::redispatch(below(keys), grad, result, dim, dtype);
}

Tensor route_vector_norm(DispatchKeySet keys, const Tensor& self, const at::Scalar& ord,
                         at::OptionalIntArrayRef dims, bool keepdim,
                         std::optional<at::ScalarType> dtype) {
  if (!dtype && !ord.isComplex() && ord.toDouble() == 2 &&
      is_our_layer(Layer::VectorNorm, self, dims))
    return thops::vector_norm(self, ord, dims, keepdim);
  return at::_ops::linalg_vector_norm::redispatch(below(keys), self, ord, dims, keepdim, dtype);
}

// ATen's other three are made of other operators, and come apart at the Autograd keys already.
// Autocast would still have its say on those parts.
bool comes_apart(DispatchKeySet keys) {
  return keys.highestPriorityTypeId() != DispatchKey::BackendSelect;
}

bool is_autocast(const Tensor& self) {
  return at::autocast::is_autocast_enabled(self.device().type());
}

bool is_our_norm(Layer layer, const Tensor& input, c10::SymIntArrayRef shape,
                 const OptionalTensor& weight, const OptionalTensor& bias) {
  const int64_t count = std::ssize(shape);
  at::DimVector dims;
  for (int64_t dim = -count; dim < 0; ++dim) dims.push_back(dim);
  if (count == 0 || !is_our_layer(layer, input, dims) || is_autocast(input)) return false;
  const at::IntArrayRef sizes = input.sizes().slice(input.dim() - count);
  return c10::asIntArrayRefSlowOpt(shape) == sizes && is_absent_or_plain(weight, input, sizes) &&
         is_absent_or_plain(bias, input, sizes);
}

Tensor route_layer_norm(DispatchKeySet keys, const Tensor& input, c10::SymIntArrayRef shape,
                        const OptionalTensor& weight, const OptionalTensor& bias, double eps,
                        bool cudnn) {
  if (is_our_norm(Layer::LayerNorm, input, shape, weight, bias))
    return thops::layer_norm(input, C10_AS_INTARRAYREF_SLOW(shape), weight, bias, eps);
  return comes_apart(keys) ? at::compositeimplicitautograd::layer_norm_symint(input, shape, weight,
                                                                              bias, eps, cudnn)
                           : at::_ops::layer_norm::redispatch(below(keys), input, shape, weight,
                                                              bias, eps, cudnn);
}

Tensor route_rms_norm(DispatchKeySet keys, const Tensor& input, c10::SymIntArrayRef shape,
                      const OptionalTensor& weight, std::optional<double> eps) {
  if (is_our_norm(Layer::RmsNorm, input, shape, weight, std::nullopt))
    return thops::rms_norm(input, C10_AS_INTARRAYREF_SLOW(shape), weight, eps);
  return comes_apart(keys)
             ? at::compositeimplicitautograd::rms_norm_symint(input, shape, weight, eps)
             : at::_ops::rms_norm::redispatch(below(keys), input, shape, weight, eps);
}

bool is_our_loss(const Tensor& self, const Tensor& target, const OptionalTensor& weight) {
  if (self.dim() < 2 || !is_our_layer(Layer::CrossEntropy, self, 1) || is_autocast(self))
    return false;
  at::DimVector samples(self.sizes());
  samples.erase(samples.begin() + 1);
  // ATen refuses a weight that requires a gradient.
  return is_plain_beside(target, self, at::kLong, samples) &&
         is_absent_or_plain(weight, self, self.size(1)) &&
         !(is_given(weight) && weight->requires_grad());
}

Tensor route_cross_entropy(DispatchKeySet keys, const Tensor& self, const Tensor& target,
                           const OptionalTensor& weight, int64_t reduction,
                           c10::SymInt ignore_index, double smoothing) {
  constexpr std::string_view kReductions[] = {"none", "mean", "sum"};
  const std::optional<int64_t> ignored = ignore_index.maybe_as_int();
  if (ignored && reduction >= 0 && reduction < std::ssize(kReductions) && smoothing >= 0 &&
      smoothing <= 1 && is_our_loss(self, target, weight))
    return thops::cross_entropy(self, target, weight, kReductions[reduction], *ignored, smoothing);
  if (comes_apart(keys)) {
    return at::compositeimplicitautograd::cross_entropy_loss_symint(
        self, target, weight, reduction, std::move(ignore_index), smoothing);
  }
  return at::_ops::cross_entropy_loss::redispatch(below(keys), self, target, weight, reduction,
                                                  std::move(ignore_index), smoothing);
}

}  // namespace

void route_layers(torch::Library& aten) {
  namespace op = at::_ops;
  add_route(aten, "_softmax", TORCH_FN((route_softmax<op::_softmax, false>)));
  add_route(aten, "_log_softmax", TORCH_FN((route_softmax<op::_log_softmax, true>)));
  add_route(aten, "_softmax_backward_data",
            TORCH_FN((route_softmax_gradient<op::_softmax_backward_data, false>)));
  add_route(aten, "_log_softmax_backward_data",
            TORCH_FN((route_softmax_gradient<op::_log_softmax_backward_data, true>)));
  add_route(aten, "linalg_vector_norm", TORCH_FN(route_vector_norm));
  for (const DispatchKey key :
       {DispatchKey::AutogradCPU, DispatchKey::AutogradCUDA, DispatchKey::BackendSelect}) {
    aten.impl("layer_norm", torch::dispatch(key, TORCH_FN(route_layer_norm)));
    aten.impl("rms_norm", torch::dispatch(key, TORCH_FN(route_rms_norm)));
    aten.impl("cross_entropy_loss", torch::dispatch(key, TORCH_FN(route_cross_entropy)));
  }
}

}  // namespace thops::ops
