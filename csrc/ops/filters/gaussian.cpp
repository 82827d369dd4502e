// gaussian_filter, whose sigmas are numbers or a tensor. A tensor may have a row for each sample.
#include "core/filters/gaussian.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>

#include <algorithm>

#include "ops/filters/linear.h"
#include "ops/support/autograd.h"
#include "ops/support/cast.h"
#include "ops/support/device.h"
#include "ops/support/registration.h"
#include "thops/filters.h"
#include "thops/folds.h"

namespace thops {

using at::Tensor;

namespace ops {
namespace {

constexpr char kGaussianName[] = "gaussian_filter";

// As in SciPy.
constexpr double kSigmasToEachSide = 4;
constexpr int64_t kMaxOrder = 16;

// `dtype` is that of the image.
GaussianProblem problem_for(const double* sigma, int64_t size, at::ScalarType dtype,
                            void* weights) {
  return {sigma, static_cast<int>(size), work_dtype(dtype) == at::kDouble,
          8 * static_cast<int>(at::elementSize(dtype)), weights};
}

Sizes window_for(const Tensor& self, const std::vector<double>& sigmas) {
  Sizes window;
  for (const double each : sigmas)
    window.push_back(2 * static_cast<int64_t>(std::min(kSigmasToEachSide * each + 0.5, 1e15)) + 1);
  check_window(kGaussianName, self, window);
  return window;
}

Tensor weights_compute(const Tensor& sigma, int64_t size, at::ScalarType dtype) {
  TORCH_CHECK(
      sigma.dim() <= 1 && sigma.scalar_type() == at::kDouble && size >= 1 && size <= kMaxWindow,
      "thops::_gaussian_weights(): needs float64 sigmas in at most one dim, and the size of a "
      "window");
  c10::SymDimVector shape(sigma.sym_sizes().begin(), sigma.sym_sizes().end());
  shape.emplace_back(size);
  Tensor weights = empty_on_device_of(sigma, shape, work_dtype(dtype));
  if (sigma.is_meta() || sigma.numel() == 0) return weights;
  const Tensor sigmas = sigma.contiguous();
  GaussianProblem problem =
      problem_for(sigmas.const_data_ptr<double>(), size, dtype, weights.mutable_data_ptr());
  problem.samples = sigma.numel();
  for (int64_t i = 0; sigma.is_cpu() && i < problem.samples; ++i)
    checked_sigmas(kGaussianName, "sigma", problem.sigma[i], 1, true);
  run_kernel(sigma.device(), problem);
  return weights;
}

constexpr Operator<weights_compute> kWeights(
    "_gaussian_weights(Tensor sigma, int size, ScalarType dtype) -> Tensor");

Tensor offsets_of(int64_t size, const Tensor& like) {
  return at::arange(-(size / 2), size - size / 2, like.options());
}

// The derivative of each weight by sigma.
Tensor slopes_of(const Tensor& sigma, const Tensor& weights, int64_t size) {
  const Tensor squares = offsets_of(size, sigma).square();
  const Tensor cube = (sigma * sigma * sigma).unsqueeze(-1);
  return weights * (squares - thops::sum(weights * squares, -1, true)) /
         cube.masked_fill(cube == 0, 1);
}

Tensor weights_autograd(const Tensor& sigma, int64_t size, at::ScalarType dtype) {
  Tensor weights = below_autograd([&] { return kWeights(sigma, size, dtype); });
  if (!wants_derivative(sigma)) return weights;
  const auto backward = [size](const Tensor& grad, const Tensors& saved, const std::vector<bool>&) {
    return Tensors{thops::sum(grad * slopes_of(saved[0], saved[1], size), -1)};
  };
  const auto tangent = [&](const Tensors& tangents, const Tensors& saved) {
    return (tangents[0].unsqueeze(-1) * slopes_of(saved[0], saved[1], size))
        .to(weights.scalar_type());
  };
  attach_derivatives(
      weights, {"ThopsGaussianWeightsBackward", {sigma}, {sigma}, true, backward, tangent, {size}});
  return weights;
}

Tensor weights_vmap(const Tensor& sigma, int64_t size, at::ScalarType dtype) {
  return vmap_filter({}, {sigma}, true, [&](const Tensors&, const Tensors& sigmas) {
    return kWeights(sigmas[0], size, dtype);
  });
}

// What turns a Gaussian's weight at `offset` into that of its derivative: a Hermite polynomial.
// `Number` is a double or a tensor of them, and both take the same steps.
template <class Number>
Number derivative_factor(const Number& offset, const Number& sigma, int64_t order) {
  const Number sigmas = offset / sigma;
  Number earlier = sigmas * 0.0 + 1.0;
  Number factor = sigmas;
  for (int64_t n = 1; n < order; ++n)
    earlier = std::exchange(factor, sigmas * factor - earlier * static_cast<double>(n));
  for (int64_t n = 0; n < order; ++n) factor = factor / sigma;
  return factor;
}

// What a call asks for, apart from its sigmas.
class Gaussian {
 public:
  Gaussian(const FilterCall& call, at::IntArrayRef orders)
      : call_(call), filter_(filter_for(call)), orders_(orders) {
    call.refuse_footprint();
    const auto is_allowed = [](int64_t order) { return order >= 0 && order <= kMaxOrder; };
    TORCH_CHECK_VALUE(std::ranges::all_of(orders, is_allowed), "thops::", call.op, "(): order is ",
                      orders, ", but must be from 0 to ", kMaxOrder);
    const bool is_derivative = std::ranges::any_of(orders, [](int64_t order) { return order > 0; });
    if (is_derivative) call.refuse_gaps();
    const at::ScalarType input = call.input.scalar_type();
    dtype_ = result_dtype_of(call, is_derivative ? float_dtype_for(call.input) : input);
    weights_like_ = work_dtype(dtype_) == work_dtype(input, dtype_) ? dtype_ : at::kDouble;
  }

  at::ScalarType dtype() const { return dtype_; }

  // How many dims a call with no size filters.
  size_t dims_for(size_t sigmas) const {
    if (!call_.options.dims.empty()) return call_.options.dims.size();
    return sigmas == 1 ? std::max<size_t>(orders_.size(), 1) : sigmas;
  }

  Tensor of_numbers(at::OptionalIntArrayRef size, at::ArrayRef<double> sigma) {
    if (size) check_window(call_.op, call_.input, *size);
    const std::vector<double> sigmas = checked_sigmas(
        call_.op, "sigma", sigma, size ? size->size() : dims_for(sigma.size()), true);
    const Frame frame(call_, size ? size->vec() : window_for(call_.input, sigmas),
                      sigmas.size() == 1);
    filter_.window = frame.window;
    for (size_t dim = 0; dim < sigmas.size(); ++dim)
      append_numbers(dim, sigmas[dim], order_of(dim, sigmas.size()), frame.origin[dim] == 0);
    if (frame.has_added_dim()) filter_.numbers.push_back(1);
    return apply_linear(call_, frame, filter_, Weighting::Mean, dtype_);
  }

  // The last dim of `sigmas` has one for each dim of the window.
  Tensor of_tensor(const Sizes& window, const Tensor& sigmas) {
    const Frame frame(call_, window, false, sigmas.dim() > 1);
    TORCH_CHECK(sigmas.dim() == 1 || frame.place_of(0) == 0, "thops::", call_.op,
                "(): dims has the first dim, but that must count the samples of sigma");
    // One launch makes the weights of all dims if they are equally long.
    Tensor all;
    if (sigmas.dim() > 1 && std::ranges::count(window, window[0]) == std::ssize(window))
      all = kWeights(sigmas.t().flatten(), window[0], weights_like_)
                .view_symint({std::ssize(window), sigmas.sym_size(0), window[0]});
    for (size_t dim = 0; dim < window.size(); ++dim) {
      const Tensor sigma = sigmas.select(-1, static_cast<int64_t>(dim));
      Tensor weights = all.defined() ? all[static_cast<int64_t>(dim)]
                                     : kWeights(sigma, window[dim], weights_like_);
      if (const int64_t order = order_of(dim, window.size()); order > 0) {
        weights = (weights.to(at::kDouble) *
                   derivative_factor(offsets_of(window[dim], sigma), sigma.unsqueeze(-1), order))
                      .to(weights.scalar_type());
      }
      filter_.weights.push_back(weights.to(call_.input.device()));
    }
    return apply_linear(call_, frame, filter_, Weighting::Mean, dtype_);
  }

 private:
  int64_t order_of(size_t dim, size_t dims) const {
    TORCH_CHECK(orders_.size() <= 1 || orders_.size() == dims, "thops::", call_.op, "(): order is ",
                orders_, ", but must be one number, or one for each of the window's ", dims,
                " dims");
    return orders_.empty() ? 0 : orders_[orders_.size() == 1 ? 0 : dim];
  }

  // With `trims`, it drops the weights of zero at both ends, which would turn an infinity into NaN.
  void append_numbers(size_t dim, double sigma, int64_t order, bool trims) {
    TORCH_CHECK_VALUE(sigma > 0 || order == 0, "thops::", call_.op,
                      "(): sigma is 0, but must be above 0 for order ", order);
    int64_t& size = filter_.window[dim];
    with_work_type(work_dtype(weights_like_) == at::kDouble, [&]<class Work>(Work) {
      c10::SmallVector<Work, 32> weights(size);
      cpu_kernels().gaussian_weights(problem_for(&sigma, size, weights_like_, weights.data()));
      const int64_t middle = size / 2;
      const int64_t first =
          trims ? std::ranges::find_if(weights, [](Work weight) { return weight != 0; }) -
                      weights.begin()
                : 0;
      size = std::min(size, 2 * (middle - first) + 1);
      for (int64_t tap = first; tap < first + size; ++tap) {
        const double factor =
            order == 0 ? 1 : derivative_factor(static_cast<double>(tap - middle), sigma, order);
        filter_.numbers.push_back(static_cast<Work>(weights[tap] * factor));
      }
    });
  }

  const FilterCall& call_;
  LinearFilter filter_;
  at::IntArrayRef orders_;
  at::ScalarType dtype_;
  at::ScalarType weights_like_;  // the dtype of an image that would get the same weights
};

Tensor gaussian_of_numbers(const FilterCall& call, at::OptionalIntArrayRef size,
                           at::ArrayRef<double> sigma, at::IntArrayRef order) {
  return Gaussian(call, order).of_numbers(size, sigma);
}

Tensor sigmas_of_samples(const FilterCall& call, at::OptionalIntArrayRef size, const Tensor& sigma,
                         at::ScalarType dtype) {
  TORCH_CHECK_TYPE(size.has_value(), "thops::", call.op,
                   "(): got no size, but needs one where each sample has its sigma");
  const int64_t dims = std::ssize(*size);
  check_window(call.op, call.input, *size, 1);
  TORCH_CHECK(sigma.sym_size(0) == call.input.sym_size(0) &&
                  (sigma.sym_size(1) == 1 || sigma.sym_size(1) == dims),
              "thops::", call.op, "(): sigma has shape ", sigma.sym_sizes(),
              ", but must have a row for each of the ", call.input.sym_size(0),
              " samples, with one number or one for each of the window's dims");
  real_dtype(call.op, sigma.scalar_type(), "a sigma has dtype");
  check_keeps_gradient(call.op, dtype, "sigma", sigma);
  return cast(sigma, at::kDouble).expand({-1, dims});
}

Tensor gaussian_of_tensor(const FilterCall& call, at::OptionalIntArrayRef size, const Tensor& given,
                          at::IntArrayRef order) {
  Gaussian gaussian(call, order);
  if (size) check_window(call.op, call.input, *size);
  const Tensor sigma = given.dim() == 2 && given.sym_size(0) == 1 ? given[0] : given;
  if (sigma.dim() == 2) {
    const Tensor sigmas = sigmas_of_samples(call, size, sigma, gaussian.dtype());
    return gaussian.of_tensor(size->vec(), sigmas);
  }
  const size_t bare = order.size() > 1 ? order.size() : 2;
  const size_t dims =
      size ? size->size() : gaussian.dims_for(sigma.dim() == 0 ? bare : sigma.size(0));
  const Tensor sigmas = sigma_tensor(call.op, gaussian.dtype(), "sigma", sigma, dims);
  if (holds_plain_numbers(sigmas)) return gaussian.of_numbers(size, numbers_in(sigmas));
  // Only a window that depends on the sigmas has to wait for them.
  return gaussian.of_tensor(
      size ? size->vec()
           : window_for(call.input,
                        checked_sigmas(call.op, "sigma", numbers_in(sigmas.detach()), dims, true)),
      sigmas);
}

Tensor plain_of_numbers(const Tensor& self, at::OptionalIntArrayRef size,
                        at::ArrayRef<double> sigma, std::string_view border,
                        const at::Scalar& value) {
  return gaussian_of_numbers({kGaussianName, self, border, value}, size, sigma, {});
}

Tensor plain_of_tensor(const Tensor& self, at::OptionalIntArrayRef size, const Tensor& sigma,
                       std::string_view border, const at::Scalar& value) {
  return gaussian_of_tensor({kGaussianName, self, border, value}, size, sigma, {});
}

constexpr Operator<plain_of_tensor> kPlainOfTensor(
    "gaussian_filter.tensor(Tensor self, int[2]? size, Tensor sigma, *, "
    "str border=\"reflect\", Scalar value=0) -> Tensor");
constexpr Operator<plain_of_numbers> kPlainOfNumbers(
    "gaussian_filter(Tensor self, int[2]? size, float[2] sigma, *, "
    "str border=\"reflect\", Scalar value=0) -> Tensor");
constexpr KeywordFilter<gaussian_of_tensor> kGaussianOfTensor(
    "gaussian_filter.tensor_options(Tensor self, int[2]? size, Tensor sigma, int[1] "
    "order=[], " THOPS_FILTER_KEYWORDS);
constexpr KeywordFilter<gaussian_of_numbers> kGaussianOfNumbers(
    "gaussian_filter.options(Tensor self, int[2]? size, float[2] sigma, int[1] "
    "order=[], " THOPS_FILTER_KEYWORDS);

at::OptionalIntArrayRef given_size(const std::optional<Window>& size) {
  return size ? at::OptionalIntArrayRef(size->sizes()) : std::nullopt;
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(thops, library) {
  kWeights.define_kernel(library, weights_autograd, weights_vmap);
  // These come first, or torch.ops would read a tensor as a list of numbers and lose its gradient.
  kPlainOfTensor.define_composite(library);
  kGaussianOfTensor.define_composite(library);
  kPlainOfNumbers.define_composite(library);
  kGaussianOfNumbers.define_composite(library);
}

}  // namespace ops

Tensor gaussian_filter(const Tensor& self, const std::optional<Window>& size,
                       at::ArrayRef<double> sigma, const Outside& outside) {
  return gaussian_filter(self, size, sigma, outside, {});
}

Tensor gaussian_filter(const Tensor& self, const std::optional<Window>& size,
                       at::ArrayRef<double> sigma, const Outside& outside,
                       const WindowOptions& options, at::IntArrayRef order) {
  return ops::kGaussianOfNumbers(self, ops::given_size(size), sigma, order, outside, options);
}

Tensor gaussian_filter(const Tensor& self, const std::optional<Window>& size, const Tensor& sigma,
                       const Outside& outside) {
  return gaussian_filter(self, size, sigma, outside, {});
}

Tensor gaussian_filter(const Tensor& self, const std::optional<Window>& size, const Tensor& sigma,
                       const Outside& outside, const WindowOptions& options,
                       at::IntArrayRef order) {
  return ops::kGaussianOfTensor(self, ops::given_size(size), sigma, order, outside, options);
}

}  // namespace thops
