#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/stack.h>

#include <cmath>
#include <limits>
#include <numbers>

#include "core/filters/bilateral_gradient.h"
#include "ops/filters/call.h"
#include "ops/support/autograd.h"
#include "ops/support/cast.h"
#include "ops/support/checks.h"
#include "ops/support/device.h"
#include "ops/support/registration.h"
#include "thops/filters.h"
#include "thops/folds.h"

namespace thops {

using at::Tensor;

namespace ops {
namespace {

constexpr char kBilateralName[] = "bilateral_filter";

// What the inner operator gives: the filter's result, its Jacobian or the transpose times a vector,
// or from kBySigma on its derivative by the logarithm of sigma_color, and of each sigma_space.
enum Product : int64_t { kResult, kTangent, kGradient, kBySigma };

struct Bilateral {
  Sizes window;
  double sigma_color;
  std::vector<double> sigma_space;
  std::string border;
  double value;
  // If defined, it holds sigma_color and one sigma_space per dim, in place of the numbers.
  Tensor sigmas{};

  // Through the dispatcher. `images` is the input, and for a product with a vector that too.
  Tensor operator()(const Tensors& images, int64_t product) const;

  Bilateral with_sigmas(Tensor other) const {
    Bilateral changed = *this;
    changed.sigmas = std::move(other);
    return changed;
  }

  Bilateral with_numbers(const std::vector<double>& numbers) const {
    return {window, numbers[0], {numbers.begin() + 1, numbers.end()}, border, value};
  }

  void check(const Tensor& input) const {
    number_dtype(kBilateralName, input);
    check_window(kBilateralName, input, window, 1);
    parse_border(kBilateralName, border);
    checked_sigmas(kBilateralName, "sigma_space", sigma_space, window.size(), false);
    TORCH_CHECK(sigma_color > 0, "thops::", kBilateralName, "(): sigma_color is ", sigma_color,
                ", but must be above 0");
    TORCH_CHECK(
        !sigmas.defined() || (sigmas.scalar_type() == at::kDouble && sigmas.dim() == 1 &&
                              sigmas.sym_size(0) == std::ssize(window) + 1 &&
                              (sigmas.is_cpu() || sigmas.device() == input.device())),
        "thops::_bilateral(): sigmas must be a float64 for the colours and one for each dim");
  }

  // Colours that matter at such sigmas are too near the ends of float32 for its sums.
  at::ScalarType work_dtype(const Tensor& input) const {
    const bool is_extreme =
        sigma_color < 1e-30 || (sigma_color > 1e30 && std::isfinite(sigma_color));
    return is_extreme ? at::kDouble : ops::work_dtype(input.scalar_type());
  }
};

// The factors stay finite in the working type, so that a distance of 0 has a weight of 1.
constexpr double kHalfLog2E = std::numbers::log2e / 2;
constexpr double kLowestSpaceFactor = std::numeric_limits<float>::lowest();

double largest_color_factor(at::ScalarType work) {
  return work == at::kDouble ? std::numeric_limits<double>::max()
                             : std::numeric_limits<float>::max();
}

BilateralFactors factors_on_host(const Bilateral& filter, at::ScalarType work) {
  BilateralFactors factors{
      std::min(1 / filter.sigma_color * std::sqrt(kHalfLog2E), largest_color_factor(work)), {}};
  const size_t dims = filter.window.size();
  for (size_t dim = 0; dim < dims; ++dim) {
    const double inverse = 1 / filter.sigma_space[filter.sigma_space.size() == 1 ? 0 : dim];
    factors.space[kAxes - dims + dim] =
        std::max(inverse * inverse * -kHalfLog2E, kLowestSpaceFactor);
  }
  return factors;
}

// The same numbers in a tensor. Sigmas on a GPU cannot be checked, so a bad one gives NaN.
Tensor factors_on_device(const Bilateral& filter, at::ScalarType work) {
  const Tensor inverses = filter.sigmas.reciprocal().masked_fill(filter.sigmas <= 0, NAN);
  const Tensor color = inverses.narrow(0, 0, 1) * std::sqrt(kHalfLog2E);
  const Tensor space = inverses.slice(0, 1).square() * -kHalfLog2E;
  return at::cat(
      {color.clamp_max(largest_color_factor(work)),
       at::constant_pad_nd(space.clamp_min(kLowestSpaceFactor), {kAxes - space.size(0), 0})});
}

// `factors` is undefined unless the sigmas are on a GPU.
BilateralProblem problem_for(const Bilateral& filter, const Tensor& factors, at::ScalarType work,
                             const PlannedFilter& planned, const Tensor& result) {
  const Tensor& input = planned.input;
  const DType dtype = number_dtype(kBilateralName, input);
  const int64_t dims = std::ssize(filter.window);
  return {
      {planned.stencil, input.const_data_ptr(), result.mutable_data_ptr(), dtype, dtype,
       work == at::kDouble, filter.value},
      input.size(-dims - 1),
      input.stride(-dims - 1),
      result.stride(-dims - 1),
      factors_on_host(filter, work),
      factors.defined() ? static_cast<const BilateralFactors*>(factors.const_data_ptr()) : nullptr,
      nullptr};
}

Tensor bilateral_compute(const Bilateral& filter, const Tensors& images, int64_t product) {
  const int64_t dims = std::ssize(filter.window);
  const bool takes_vector = product == kTangent || product == kGradient;
  TORCH_CHECK(images.size() == (takes_vector ? 2 : 1) && product >= 0 && product <= kBySigma + dims,
              "thops::_bilateral(): only a product with the Jacobian takes a vector");
  const Tensor& input = images[0];
  filter.check(input);
  if (filter.sigmas.defined() && filter.sigmas.is_cpu() && !input.is_meta())
    return bilateral_compute(filter.with_numbers(numbers_in(filter.sigmas)), images, product);
  const auto new_image = [&](at::ScalarType dtype) {
    return empty_on_device_of(input, input.sym_sizes(), dtype);
  };
  const at::ScalarType result_dtype =
      product >= kBySigma ? work_dtype(input.scalar_type()) : input.scalar_type();
  if (input.is_meta() || input.numel() == 0) return new_image(result_dtype);
  const Border border = parse_border(kBilateralName, filter.border);
  const at::ScalarType work = filter.work_dtype(input);
  const Tensor factors = filter.sigmas.defined() ? factors_on_device(filter, work) : Tensor();
  if (product == kResult) {
    Tensor result = new_image(result_dtype);
    const PlannedFilter planned = plan_filter(input, filter.window, border, {}, true);
    run_kernel(input.device(), problem_for(filter, factors, work, planned, result));
    return result;
  }

  TORCH_CHECK(images.back().sizes() == input.sizes() && images.back().device() == input.device(),
              "thops::_bilateral(): the vector must have the input's shape and device");
  // Filtering again costs less than the product does, and nothing but the input has to be saved.
  const PlannedFilter planned =
      plan_filter(input.to(work).contiguous(), filter.window, border, {}, true);
  const Tensor vector = takes_vector ? images[1].to(work).contiguous() : Tensor();
  const Tensor result = new_image(work);
  const Tensor weight_sums = new_image(work);
  const Tensor products = new_image(work);
  const int64_t space_dim = product - kBySigma - 1;
  BilateralGradientProblem problem{
      problem_for(filter, factors, work, planned, result), product == kGradient,
      takes_vector ? vector.const_data_ptr() : nullptr, products.mutable_data_ptr(),
      static_cast<int>(space_dim < 0 ? kAxes : kAxes - dims + space_dim)};
  problem.weight_sums = weight_sums.mutable_data_ptr();
  const BilateralProblem& filtering = problem;
  run_kernel(input.device(), filtering);
  run_kernel(input.device(), problem);
  return products.to(result_dtype);
}

void refuse_second_derivative(bool is_wanted) {
  TORCH_CHECK_NOT_IMPLEMENTED(!is_wanted, "thops::", kBilateralName,
                              "(): second derivatives are not supported");
}

Tensor gradient_of_sigmas(const Bilateral& filter, const Tensor& input, const Tensor& grad) {
  Tensors by_logarithm;
  for (int64_t i = 0; i <= std::ssize(filter.window); ++i) {
    by_logarithm.push_back(
        thops::sum(grad * filter({input}, kBySigma + i), std::nullopt, false, at::kDouble));
  }
  return at::stack(by_logarithm).to(filter.sigmas.device()) / filter.sigmas;
}

Tensor tangent_from_sigmas(const Bilateral& filter, const Tensor& input, const Tensor& tangent) {
  const Tensor of_logarithms = tangent / filter.sigmas;
  Tensor total = filter({input}, kBySigma) * of_logarithms[0];
  for (int64_t i = 1; i <= std::ssize(filter.window); ++i)
    total = total + filter({input}, kBySigma + i) * of_logarithms[i];
  return total.to(input.scalar_type());
}

// The result's derivative by the input, and a product's by its vector, are both products.
Tensor bilateral_autograd(const Bilateral& filter, const Tensors& images, int64_t product) {
  Tensor result = below_autograd([&] { return filter(images, product); });
  enum Input { kImage, kVector, kSigmas };
  const Tensors inputs = {images[0], images.size() > 1 ? images[1] : Tensor(), filter.sigmas};
  if (std::ranges::none_of(inputs, wants_derivative)) return result;
  const Input linear = product == kResult ? kImage : kVector;
  const auto backward = [bare = filter.with_sigmas({}), product, linear](
                            const Tensor& grad, const Tensors& saved,
                            const std::vector<bool>& wanted) {
    refuse_second_derivative(product != kResult && (wanted[kImage] || wanted[kSigmas]));
    const Bilateral whole = bare.with_sigmas(saved[1]);
    Tensors grads(wanted.size());
    if (wanted[linear])
      grads[linear] = whole({saved[0], grad}, product == kGradient ? kTangent : kGradient);
    if (wanted[kSigmas]) grads[kSigmas] = gradient_of_sigmas(whole, saved[0], grad);
    return grads;
  };
  const auto tangent = [&](const Tensors& tangents, const Tensors& saved) {
    refuse_second_derivative(product != kResult &&
                             (tangents[kImage].defined() || tangents[kSigmas].defined()));
    const Bilateral whole = filter.with_sigmas(saved[1]);
    Tensor total;
    if (tangents[linear].defined())
      total = whole({saved[0], tangents[linear]}, product == kGradient ? kGradient : kTangent);
    if (!tangents[kSigmas].defined()) return total;
    return add_if_defined(total, tangent_from_sigmas(whole, saved[0], tangents[kSigmas]));
  };
  attach_derivatives(result, {"ThopsBilateralFilterBackward",
                              inputs,
                              {images[0], filter.sigmas},
                              false,
                              backward,
                              tangent,
                              {filter.window, filter.sigma_color, filter.sigma_space, filter.border,
                               filter.value, product}});
  return result;
}

Tensor bilateral_vmap(const Bilateral& filter, const Tensors& images, int64_t product) {
  return vmap_filter(images, filter.sigmas.defined() ? Tensors{filter.sigmas} : Tensors{}, false,
                     [&](const Tensors& plain, const Tensors& sigmas) {
                       return filter.with_sigmas(sigmas.empty() ? Tensor() : sigmas[0])(plain,
                                                                                        product);
                     });
}

// Gives `Function`, which takes a Bilateral, the operator's signature.
template <auto Function>
Tensor with_bilateral(const Tensor& input, const std::optional<Tensor>& vector,
                      at::IntArrayRef window, double sigma_color, at::ArrayRef<double> sigma_space,
                      std::string_view border, double value, int64_t product,
                      const std::optional<Tensor>& sigmas) {
  return Function({window.vec(), sigma_color, sigma_space.vec(), std::string(border), value,
                   sigmas.value_or(Tensor())},
                  vector ? Tensors{input, *vector} : Tensors{input}, product);
}

constexpr Operator<with_bilateral<bilateral_compute>> kBilateral(
    "_bilateral(Tensor input, Tensor? vector, int[] window, float sigma_color, "
    "float[] sigma_space, str border, float value, int product, Tensor? sigmas=None) -> Tensor");

Tensor Bilateral::operator()(const Tensors& images, int64_t product) const {
  return kBilateral(images[0], images.size() > 1 ? std::optional(images[1]) : std::nullopt, window,
                    sigma_color, sigma_space, border, value, product,
                    sigmas.defined() ? std::optional(sigmas) : std::nullopt);
}

// The channels are the last of the dims that are not filtered.
Frame bilateral_frame(const FilterCall& call, at::IntArrayRef size) {
  call.refuse_footprint();
  call.refuse(std::ranges::any_of(call.options.origin, [](int64_t each) { return each != 0; }),
              "origin");
  call.refuse_gaps();
  Frame frame(call, size.vec(), false, 1);
  // Integers would be rounded before they became floats.
  const at::ScalarType dtype = call.options.dtype.value_or(call.input.scalar_type());
  if (at::isFloatingType(dtype) && dtype != call.input.scalar_type()) {
    number_dtype(call.op, call.input);
    frame.input = cast(frame.input, work_dtype(call.input.scalar_type(), dtype));
  }
  return frame;
}

Tensor bilateral_of_numbers(const FilterCall& call, at::IntArrayRef size, double sigma_color,
                            at::ArrayRef<double> sigma_space) {
  const Frame frame = bilateral_frame(call, size);
  const Bilateral filter{frame.window, sigma_color, sigma_space.vec(), std::string(call.border),
                         real_value(call.op, call.value)};
  return frame.finish(filter({frame.input}, kResult));
}

Tensor bilateral_of_tensors(const FilterCall& call, at::IntArrayRef size, const Tensor& sigma_color,
                            const Tensor& sigma_space) {
  const Frame frame = bilateral_frame(call, size);
  Bilateral filter{frame.window, 1, {1}, std::string(call.border), real_value(call.op, call.value)};
  const at::ScalarType dtype = call.options.dtype.value_or(call.input.scalar_type());
  const Tensor color = sigma_tensor(call.op, dtype, "sigma_color", sigma_color, 1);
  const Tensor space = sigma_tensor(call.op, dtype, "sigma_space", sigma_space, size.size());
  const at::Device device = color.is_cpu() && space.is_cpu() ? color.device() : call.input.device();
  filter.sigmas = at::cat({color.to(device), space.to(device)});
  return frame.finish(filter({frame.input}, kResult));
}

Tensor plain_bilateral(const Tensor& self, at::IntArrayRef size, double sigma_color,
                       at::ArrayRef<double> sigma_space, std::string_view border,
                       const at::Scalar& value) {
  return bilateral_of_numbers({kBilateralName, self, border, value}, size, sigma_color,
                              sigma_space);
}

Tensor plain_bilateral_of_tensors(const Tensor& self, at::IntArrayRef size,
                                  const Tensor& sigma_color, const Tensor& sigma_space,
                                  std::string_view border, const at::Scalar& value) {
  return bilateral_of_tensors({kBilateralName, self, border, value}, size, sigma_color,
                              sigma_space);
}

constexpr Operator<plain_bilateral_of_tensors> kPlainBilateralOfTensors(
    "bilateral_filter.tensor(Tensor self, int[2] size, Tensor sigma_color, Tensor sigma_space, *, "
    "str border=\"reflect\", Scalar value=0) -> Tensor");
constexpr Operator<plain_bilateral> kPlainBilateral(
    "bilateral_filter(Tensor self, int[2] size, float sigma_color, float[1] sigma_space, *, "
    "str border=\"reflect\", Scalar value=0) -> Tensor");
constexpr KeywordFilter<bilateral_of_tensors> kBilateralOfTensors(
    "bilateral_filter.tensor_options(Tensor self, int[2] size, Tensor sigma_color, "
    "Tensor sigma_space, " THOPS_FILTER_KEYWORDS);
constexpr KeywordFilter<bilateral_of_numbers> kBilateralOfNumbers(
    "bilateral_filter.options(Tensor self, int[2] size, float sigma_color, "
    "float[1] sigma_space, " THOPS_FILTER_KEYWORDS);

}  // namespace

TORCH_LIBRARY_FRAGMENT(thops, library) {
  kBilateral.define_kernel(library, with_bilateral<bilateral_autograd>,
                           with_bilateral<bilateral_vmap>);
  // These come first, or torch.ops would read tensors as numbers and lose their gradients.
  kPlainBilateralOfTensors.define_composite(library);
  kBilateralOfTensors.define_composite(library);
  kPlainBilateral.define_composite(library);
  kBilateralOfNumbers.define_composite(library);
}

}  // namespace ops

Tensor bilateral_filter(const Tensor& self, const Window& size, double sigma_color,
                        at::ArrayRef<double> sigma_space, const Outside& outside) {
  return bilateral_filter(self, size, sigma_color, sigma_space, outside, {});
}

Tensor bilateral_filter(const Tensor& self, const Window& size, double sigma_color,
                        at::ArrayRef<double> sigma_space, const Outside& outside,
                        const WindowOptions& options) {
  return ops::kBilateralOfNumbers(self, size.sizes(), sigma_color, sigma_space, outside, options);
}

Tensor bilateral_filter(const Tensor& self, const Window& size, const Tensor& sigma_color,
                        const Tensor& sigma_space, const Outside& outside) {
  return bilateral_filter(self, size, sigma_color, sigma_space, outside, {});
}

Tensor bilateral_filter(const Tensor& self, const Window& size, const Tensor& sigma_color,
                        const Tensor& sigma_space, const Outside& outside,
                        const WindowOptions& options) {
  return ops::kBilateralOfTensors(self, size.sizes(), sigma_color, sigma_space, outside, options);
}

}  // namespace thops
