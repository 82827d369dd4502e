// gaussian_filter, whose sigmas are numbers or a tensor.
#include "core/filters/gaussian.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>

#include <algorithm>

#include "ops/filters/linear.h"
#include "ops/filters/memory_format.h"
#include "ops/support/autograd.h"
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

// Drops the weights of zero at both ends, which would turn an infinity into NaN.
void append_weights(LinearFilter& filter, size_t dim, double sigma, at::ScalarType dtype) {
  int64_t& size = filter.window[dim];
  with_work_type(work_dtype(dtype) == at::kDouble, [&](auto work) {
    c10::SmallVector<decltype(work), 32> weights(size);
    cpu_kernels().gaussian_weights(problem_for(&sigma, size, dtype, weights.data()));
    const auto first = std::ranges::find_if(weights, [](auto weight) { return weight != 0; });
    size = std::min(size, 2 * (size / 2 - (first - weights.begin())) + 1);
    filter.numbers.insert(filter.numbers.end(), first, first + size);
  });
}

Tensor gaussian_of_numbers(const Tensor& self, at::OptionalIntArrayRef size,
                           at::ArrayRef<double> sigma, std::string_view border,
                           const at::Scalar& value) {
  LinearFilter filter = filter_for(kGaussianName, self, border, value);
  if (size) filter.window = checked_window(kGaussianName, self, *size);
  const std::vector<double> sigmas =
      checked_sigmas(kGaussianName, "sigma", sigma, size ? size->size() : sigma.size(), true);
  if (!size) filter.window = window_for(self, sigmas);
  for (size_t dim = 0; dim < sigmas.size(); ++dim)
    append_weights(filter, dim, sigmas[dim], self.scalar_type());
  return filter(self, self.scalar_type());
}

Tensor weights_compute(const Tensor& sigma, int64_t size, at::ScalarType dtype) {
  TORCH_CHECK(
      sigma.dim() == 0 && sigma.scalar_type() == at::kDouble && size >= 1 && size <= kMaxWindow,
      "thops::_gaussian_weights(): needs a 0-dim float64 sigma and the size of a window");
  Tensor weights = empty_on_device_of(sigma, {size}, work_dtype(dtype));
  if (sigma.is_meta()) return weights;
  const auto* number = sigma.const_data_ptr<double>();
  if (sigma.is_cpu()) checked_sigmas(kGaussianName, "sigma", *number, 1, true);
  run_kernel(sigma.device(), problem_for(number, size, dtype, weights.mutable_data_ptr()));
  return weights;
}

constexpr Operator<weights_compute> kWeights(
    "_gaussian_weights(Tensor sigma, int size, ScalarType dtype) -> Tensor");

// The derivative of each weight by sigma.
Tensor slopes_of(const Tensor& sigma, const Tensor& weights, int64_t size) {
  const Tensor squares = at::arange(-(size / 2), size - size / 2, sigma.options()).square();
  const Tensor cube = sigma * sigma * sigma;
  return weights * (squares - thops::sum(weights * squares)) / cube.masked_fill(cube == 0, 1);
}

Tensor weights_autograd(const Tensor& sigma, int64_t size, at::ScalarType dtype) {
  Tensor weights = below_autograd([&] { return kWeights(sigma, size, dtype); });
  if (!wants_derivative(sigma)) return weights;
  const auto backward = [size](const Tensor& grad, const Tensors& saved, const std::vector<bool>&) {
    return Tensors{thops::sum(grad * slopes_of(saved[0], saved[1], size))};
  };
  const auto tangent = [&](const Tensors& tangents, const Tensors& saved) {
    return (tangents[0] * slopes_of(saved[0], saved[1], size)).to(weights.scalar_type());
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

Tensor gaussian_of_tensor(const Tensor& self, at::OptionalIntArrayRef size, const Tensor& sigma,
                          std::string_view border, const at::Scalar& value) {
  LinearFilter filter = filter_for(kGaussianName, self, border, value);
  if (size) check_window(kGaussianName, self, *size);
  const size_t dims = size ? size->size() : (sigma.dim() == 0 ? 2 : sigma.size(0));
  const Tensor sigmas = sigma_tensor(kGaussianName, self, "sigma", sigma, dims);
  if (holds_plain_numbers(sigmas))
    return gaussian_of_numbers(self, size, numbers_in(sigmas), border, value);
  // Only a window that depends on the sigmas has to wait for them.
  const Sizes window =
      size ? size->vec()
           : window_for(self, checked_sigmas(kGaussianName, "sigma", numbers_in(sigmas.detach()),
                                             dims, true));
  for (int64_t dim = 0; dim < std::ssize(window); ++dim) {
    filter.weights.push_back(
        kWeights(sigmas[dim], window[dim], self.scalar_type()).to(self.device()));
  }
  return filter(self, self.scalar_type());
}

constexpr PublicFilter<gaussian_of_tensor> kOfTensor(
    "gaussian_filter.tensor(Tensor self, int[2]? size, Tensor sigma, *, "
    "str border=\"reflect\", Scalar value=0) -> Tensor");
constexpr PublicFilter<gaussian_of_numbers> kGaussianOfNumbers(
    "gaussian_filter(Tensor self, int[2]? size, float[2] sigma, *, "
    "str border=\"reflect\", Scalar value=0) -> Tensor");

}  // namespace

TORCH_LIBRARY_FRAGMENT(thops, library) {
  kWeights.define_kernel(library, weights_autograd, weights_vmap);
  // It comes first, or torch.ops would read a tensor as a list of numbers and lose its gradient.
  kOfTensor.define_composite(library);
  kGaussianOfNumbers.define_composite(library);
}

}  // namespace ops

Tensor gaussian_filter(const Tensor& self, const std::optional<Window>& size,
                       at::ArrayRef<double> sigma, const Outside& outside) {
  return ops::kGaussianOfNumbers(self, size ? at::OptionalIntArrayRef(size->sizes()) : std::nullopt,
                                 sigma, outside.border, outside.value);
}

Tensor gaussian_filter(const Tensor& self, const std::optional<Window>& size,
                       at::ArrayRef<double> sigma, const Outside& outside,
                       at::MemoryFormat memory_format) {
  return ops::kGaussianOfNumbers(self, size ? at::OptionalIntArrayRef(size->sizes()) : std::nullopt,
                                 sigma, outside.border, outside.value, memory_format);
}

Tensor gaussian_filter(const Tensor& self, const std::optional<Window>& size, const Tensor& sigma,
                       const Outside& outside) {
  return ops::kOfTensor(self, size ? at::OptionalIntArrayRef(size->sizes()) : std::nullopt, sigma,
                        outside.border, outside.value);
}

Tensor gaussian_filter(const Tensor& self, const std::optional<Window>& size, const Tensor& sigma,
                       const Outside& outside, at::MemoryFormat memory_format) {
  return ops::kOfTensor(self, size ? at::OptionalIntArrayRef(size->sizes()) : std::nullopt, sigma,
                        outside.border, outside.value, memory_format);
}

}  // namespace thops
