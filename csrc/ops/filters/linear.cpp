// The inner operators of linear filters. A filter, its adjoint and the gradient of its weights are
// the three derivatives of one trilinear form, so each one's derivatives are the other two.
#include "ops/filters/linear.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros_like.h>

#include <algorithm>
#include <limits>

#include "ops/support/autograd.h"
#include "ops/support/checks.h"
#include "ops/support/registration.h"
#include "thops/folds.h"

namespace thops::ops {
namespace {

using at::Tensor;

// Gives `Function`, which takes a LinearFilter, the operator's signature. That has no list of
// tensors, which autograd's is_grads_batched would refuse.
template <auto Function>
Tensor with_filter(const Tensor& input, const OptionalTensor& first, const OptionalTensor& second,
                   const OptionalTensor& third, at::ArrayRef<double> numbers,
                   at::IntArrayRef window, bool is_dense, double divisor, std::string_view border,
                   double value, bool is_adjoint, at::ScalarType dtype, at::IntArrayRef origin,
                   bool is_footprint) {
  Tensors weights;
  for (const OptionalTensor* weight : {&first, &second, &third}) {
    if (weight->has_value()) weights.push_back(**weight);
  }
  return Function({std::move(weights), numbers.vec(), window.vec(), is_dense, divisor,
                   std::string(border), value, is_adjoint, origin.vec(), is_footprint},
                  input, dtype);
}

constexpr Operator<with_filter<run_linear_filter>> kLinearFilter(
    "_linear_filter(Tensor input, Tensor? first, Tensor? second, Tensor? third, float[] numbers, "
    "int[] window, bool is_dense, float divisor, str border, float value, bool is_adjoint, "
    "ScalarType dtype, int[] origin=[], bool is_footprint=False) -> Tensor");
constexpr Operator<run_weight_gradient> kWeightGradient(
    "_weight_gradient(Tensor input, Tensor grad, SymInt[] size, str border, "
    "float value=0., int[] origin=[]) -> Tensor");

// The gradient of weight `index` in the sum of `grad` times the filter, not its adjoint, of
// `input`.
Tensor gradient_of_weight(LinearFilter filter, size_t index, const Tensor& input,
                          const Tensor& grad) {
  if (filter.is_per_sample()) {
    Tensors rows;
    for (int64_t i = 0; i < input.size(0); ++i)
      rows.push_back(gradient_of_weight(filter.of_sample(i), index, input[i], grad[i]));
    return rows.empty() ? at::zeros_like(filter.weights[index]) : at::stack(rows);
  }
  const Tensor weight = filter.weights[index];
  const at::ScalarType dtype = work_dtype(grad.scalar_type());
  const double level = filter.border == "constant" ? filter.value : 0;
  const bool has_other_dims = filter.weights.size() > 1;
  c10::SymDimVector size(weight.sym_sizes().begin(), weight.sym_sizes().end());
  Sizes origin = filter.origin;
  if (has_other_dims && !origin.empty()) {
    origin.assign(filter.weights.size() - index, 0);
    std::swap(origin[0], filter.origin[index]);
  }
  if (has_other_dims) {
    size.resize(filter.weights.size() - index, 1);
    filter.weights[index] = weight.new_ones({1});
    filter.is_adjoint = false;
  }
  // Of the image, after the other dims have filtered it beside this constant.
  const auto gradient_from = [&](const Tensor& image, double constant) {
    filter.value = constant;
    return kWeightGradient(has_other_dims ? filter(image, dtype) : image, grad, size, filter.border,
                           0, origin)
        .view_as(weight);
  };
  Tensor gradient = gradient_from(input, 0);
  if (level == 0) return gradient;

  // The border's share is summed apart, for a constant of 1, so that a large one rounds none of the
  // image's away.
  const Tensor zeros = at::zeros_like(grad, dtype);
  Tensor outside = kWeightGradient(zeros, grad, size, filter.border, 1, origin).view_as(weight);
  for (size_t other = 0; other < filter.weights.size(); ++other) {
    if (other != index) outside = outside * thops::sum(filter.weights[other]);
  }
  if (has_other_dims) outside = outside + gradient_from(zeros, 1);
  const Tensor of_border = level * outside;
  // A weight that meets no border with a gradient takes no NaN from it.
  const bool is_finite = std::abs(level) <= std::numeric_limits<float>::max();
  return gradient + (is_finite ? of_border : of_border.masked_fill(outside == 0, 0));
}

Tensor linear_autograd(const LinearFilter& filter, const Tensor& input, at::ScalarType dtype) {
  Tensor result = below_autograd([&] { return filter(input, dtype); });
  const bool follows_weights = std::ranges::any_of(filter.weights, wants_derivative);
  if (!result.is_floating_point() || !(follows_weights || wants_derivative(input))) return result;

  // Saved: the weights, and the input if they need it.
  Tensors inputs = filter.weights;
  inputs.push_back(input);
  LinearFilter bare = filter;
  bare.weights.clear();
  const size_t count = filter.weights.size();
  const auto restored = [bare, count](const Tensors& saved) {
    LinearFilter whole = bare;
    whole.weights.assign(saved.begin(), saved.begin() + count);
    return whole;
  };
  const auto backward = [restored, count](const Tensor& grad, const Tensors& saved,
                                          const std::vector<bool>& wanted) {
    LinearFilter whole = restored(saved);
    Tensors grads(count + 1);
    for (size_t i = 0; i < count; ++i) {
      if (!wanted[i]) continue;
      grads[i] = whole.is_adjoint ? gradient_of_weight(whole, i, grad, saved[count])
                                  : gradient_of_weight(whole, i, saved[count], grad);
    }
    whole.is_adjoint = !whole.is_adjoint;
    whole.value = 0;
    if (wanted[count]) grads[count] = whole(grad, work_dtype(grad.scalar_type()));
    return grads;
  };
  const auto tangent = [&](const Tensors& tangents, const Tensors& saved) {
    Tensor total;
    for (size_t i = 0; i <= count; ++i) {
      if (!tangents[i].defined()) continue;
      LinearFilter term = restored(saved);
      if (i < count) term.weights[i] = tangents[i];
      if (i == count) term.value = 0;
      total = add_if_defined(total, term(i < count ? saved[count] : tangents[i], dtype));
    }
    return total;
  };
  attach_derivatives(
      result, {"ThopsLinearFilterBackward",
               inputs,
               follows_weights ? inputs : filter.weights,
               false,
               backward,
               tangent,
               {filter.numbers, filter.window, filter.is_dense, filter.divisor, filter.border,
                filter.value, filter.is_adjoint, filter.origin, filter.is_footprint}});
  return result;
}

Tensor linear_vmap(const LinearFilter& filter, const Tensor& input, at::ScalarType dtype) {
  return vmap_filter({input}, filter.weights, filter.is_per_sample(),
                     [&](const Tensors& images, const Tensors& weights) {
                       LinearFilter plain = filter;
                       plain.weights = weights;
                       return plain(images[0], dtype);
                     });
}

Tensor weight_gradient_autograd(const Tensor& input, const Tensor& grad, c10::SymIntArrayRef size,
                                std::string_view border, double value, at::IntArrayRef origin) {
  Tensor result =
      below_autograd([&] { return kWeightGradient(input, grad, size, border, value, origin); });
  if (!wants_derivative(input) && !wants_derivative(grad)) return result;
  const auto backward = [border = std::string(border), value, origin = origin.vec()](
                            const Tensor& weight, const Tensors& saved,
                            const std::vector<bool>& wanted) {
    Tensors grads(2);
    for (const int i : {0, 1}) {
      const LinearFilter filter{.weights = {weight},
                                .is_dense = true,
                                .border = border,
                                .value = i == 0 ? 0 : value,
                                .is_adjoint = i == 0,
                                .origin = origin};
      if (wanted[i]) grads[i] = filter(saved[1 - i].to(weight.scalar_type()), weight.scalar_type());
    }
    return grads;
  };
  const auto tangent = [&](const Tensors& tangents, const Tensors& saved) {
    Tensor total;
    if (tangents[0].defined())
      total = kWeightGradient(tangents[0], saved[1], size, border, 0, origin);
    if (!tangents[1].defined()) return total;
    return add_if_defined(total,
                          kWeightGradient(saved[0], tangents[1], size, border, value, origin));
  };
  attach_derivatives(result, {"ThopsWeightGradientBackward",
                              {input, grad},
                              {input, grad},
                              false,
                              backward,
                              tangent,
                              {border, value, origin}});
  return result;
}

Tensor weight_gradient_vmap(const Tensor& input, const Tensor& grad, c10::SymIntArrayRef size,
                            std::string_view border, double value, at::IntArrayRef origin) {
  return vmap_filter({input, grad}, {}, true, [&](const Tensors& images, const Tensors&) {
    return kWeightGradient(images[0], images[1], size, border, value, origin);
  });
}

}  // namespace

LinearFilter LinearFilter::of_sample(int64_t sample) const {
  LinearFilter one = *this;
  for (Tensor& weight : one.weights) weight = weight[sample];
  return one;
}

Tensor LinearFilter::operator()(const Tensor& input, at::ScalarType result_dtype) const {
  const auto weight = [&](size_t i) {
    return i < weights.size() ? OptionalTensor(weights[i]) : std::nullopt;
  };
  return kLinearFilter(input, weight(0), weight(1), weight(2), numbers, window, is_dense, divisor,
                       border, value, is_adjoint, result_dtype, origin, is_footprint);
}

TORCH_LIBRARY_FRAGMENT(thops, library) {
  kLinearFilter.define_kernel(library, with_filter<linear_autograd>, with_filter<linear_vmap>);
  kWeightGradient.define_kernel(library, weight_gradient_autograd, weight_gradient_vmap);
}

}  // namespace thops::ops
