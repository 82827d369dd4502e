#include <cmath>
#include <limits>
#include <numbers>

#include "core/filter/bilateral_gradient.h"
#include "ops/autograd.h"
#include "ops/checks.h"
#include "ops/device.h"
#include "ops/filter/arguments.h"
#include "ops/registration.h"
#include "thops/filters.h"

namespace thops {

using at::Tensor;

namespace ops {
namespace {

constexpr char kOp[] = "bilateral_filter";

// What the inner operator gives: the filter's result, or its Jacobian or the transpose times a
// vector.
enum Product : int64_t { kResult, kTangent, kGradient };

struct Bilateral {
  Sizes window;
  double sigma_color;
  std::vector<double> sigma_space;
  std::string border;
  double value;

  // Through the dispatcher. `images` is the input, and for a derivative the vector.
  Tensor operator()(const Tensors& images, int64_t product) const;

  void check(const Tensor& input) const {
    number_dtype(kOp, input);
    check_window(kOp, input, window, 1);
    parse_border(kOp, border);
    checked_sigmas(kOp, "sigma_space", sigma_space, window.size(), false);
    TORCH_CHECK(sigma_color > 0, "thops::", kOp, "(): sigma_color is ", sigma_color,
                ", but must be above 0");
  }
};

// Finite even in float32, so that a distance of 0 has a weight of 1.
double exponent_factor(double sigma) {
  return std::max<double>(-std::numbers::log2e / 2 / sigma / sigma,
                          std::numeric_limits<float>::lowest());
}

BilateralProblem problem_for(const Bilateral& filter, const PlannedFilter& planned,
                             const Tensor& result) {
  const Tensor& input = planned.input;
  const DType dtype = number_dtype(kOp, input);
  const int64_t dims = std::ssize(filter.window);
  BilateralProblem problem{
      {planned.stencil, input.const_data_ptr(), result.mutable_data_ptr(), dtype, dtype,
       work_dtype(input.scalar_type()) == at::kDouble, filter.value},
      input.size(-dims - 1),
      input.stride(-dims - 1),
      result.stride(-dims - 1),
      exponent_factor(filter.sigma_color),
      {},
      nullptr};
  for (int64_t dim = 0; dim < dims; ++dim) {
    problem.space[kAxes - dims + dim] =
        exponent_factor(filter.sigma_space[filter.sigma_space.size() == 1 ? 0 : dim]);
  }
  return problem;
}

Tensor bilateral_compute(const Bilateral& filter, const Tensors& images, int64_t product) {
  TORCH_CHECK(images.size() == (product == kResult ? 1 : 2),
              "thops::_bilateral(): only a product takes a vector");
  const Tensor& input = images[0];
  filter.check(input);
  const auto new_image = [&](at::ScalarType dtype) {
    return empty_on_device_of(input, input.sym_sizes(), dtype);
  };
  if (input.is_meta() || input.numel() == 0) return new_image(input.scalar_type());
  const Border border = parse_border(kOp, filter.border);
  if (product == kResult) {
    Tensor result = new_image(input.scalar_type());
    const PlannedFilter planned = plan_filter(input, filter.window, border, true);
    THOPS_RUN_KERNEL(bilateral_filter, input.device(), problem_for(filter, planned, result));
    return result;
  }

  TORCH_CHECK(images[1].sizes() == input.sizes() && images[1].device() == input.device(),
              "thops::_bilateral(): the vector must have the input's shape and device");
  // Filtering again costs less than the product does, and nothing but the input has to be saved.
  const at::ScalarType dtype = work_dtype(input.scalar_type());
  const PlannedFilter planned =
      plan_filter(input.to(dtype).contiguous(), filter.window, border, true);
  const Tensor vector = images[1].to(dtype).contiguous();
  const Tensor result = new_image(dtype);
  const Tensor weight_sums = new_image(dtype);
  const Tensor products = new_image(dtype);
  BilateralGradientProblem problem{problem_for(filter, planned, result), product == kGradient,
                                   vector.const_data_ptr(), products.mutable_data_ptr()};
  problem.weight_sums = weight_sums.mutable_data_ptr();
  THOPS_RUN_KERNEL(bilateral_filter, input.device(), problem);
  THOPS_RUN_KERNEL(bilateral_gradient, input.device(), problem);
  return products.to(input.scalar_type());
}

void refuse_second_derivative(bool is_wanted) {
  TORCH_CHECK_NOT_IMPLEMENTED(!is_wanted, "thops::", kOp,
                              "(): second derivatives are not supported");
}

// The result's derivative by the input, and a product's by its vector, are both products.
Tensor bilateral_autograd(const Bilateral& filter, const Tensors& images, int64_t product) {
  Tensor result = below_autograd([&] { return filter(images, product); });
  if (!wants_derivative(images.front()) && !wants_derivative(images.back())) return result;
  const auto backward = [filter, product](const Tensor& grad, const Tensors& saved,
                                          const std::vector<bool>& wanted) {
    refuse_second_derivative(product != kResult && wanted[0]);
    Tensors grads(wanted.size());
    grads.back() = filter({saved[0], grad}, product == kGradient ? kTangent : kGradient);
    return grads;
  };
  const auto tangent = [&](const Tensors& tangents, const Tensors& saved) {
    refuse_second_derivative(product != kResult && tangents[0].defined());
    return filter({saved[0], tangents.back()}, product == kGradient ? kGradient : kTangent);
  };
  attach_derivatives(
      result, {"ThopsBilateralFilterBackward", images, {images[0]}, false, backward, tangent});
  return result;
}

Tensor bilateral_vmap(const Bilateral& filter, const Tensors& images, int64_t product) {
  return vmap_filter(images, {}, false,
                     [&](const Tensors& plain, const Tensors&) { return filter(plain, product); });
}

// Gives `Function`, which takes a Bilateral, the operator's signature.
template <auto Function>
Tensor with_filter(const Tensor& input, const std::optional<Tensor>& vector, at::IntArrayRef window,
                   double sigma_color, at::ArrayRef<double> sigma_space, std::string_view border,
                   double value, int64_t product) {
  return Function({window.vec(), sigma_color, sigma_space.vec(), std::string(border), value},
                  vector ? Tensors{input, *vector} : Tensors{input}, product);
}

Tensor Bilateral::operator()(const Tensors& images, int64_t product) const {
  static const auto handle = find_operator<decltype(with_filter<bilateral_compute>)>("_bilateral");
  return handle.call(images[0], images.size() > 1 ? std::optional(images[1]) : std::nullopt, window,
                     sigma_color, sigma_space, border, value, product);
}

Tensor bilateral(const Tensor& self, at::IntArrayRef size, double sigma_color,
                 at::ArrayRef<double> sigma_space, std::string_view border,
                 const at::Scalar& value) {
  const Bilateral filter{checked_window(kOp, self, size, 1), sigma_color, sigma_space.vec(),
                         std::string(border), real_value(kOp, value)};
  return filter({self}, kResult);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(thops, library) {
  define_operator<with_filter<bilateral_compute>, with_filter<bilateral_autograd>,
                  with_filter<bilateral_vmap>>(
      library,
      "_bilateral(Tensor input, Tensor? vector, int[] window, float sigma_color, float[] "
      "sigma_space, str "
      "border, float value, int product) -> Tensor");
  define_composite<bilateral>(
      library,
      c10::str(
          "bilateral_filter(Tensor self, int[2] size, float sigma_color, float[1] sigma_space, ",
          kOutsideSchema, ") -> Tensor"));
}

}  // namespace ops

Tensor bilateral_filter(const Tensor& self, const Window& size, double sigma_color,
                        at::ArrayRef<double> sigma_space, const Outside& outside) {
  static const auto handle = ops::find_operator<decltype(ops::bilateral)>("bilateral_filter");
  return handle.call(self, size.sizes(), sigma_color, sigma_space, outside.border, outside.value);
}

}  // namespace thops
