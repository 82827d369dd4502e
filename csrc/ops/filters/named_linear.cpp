// The public linear filters but the Gaussian: each is a choice of weights.
#include <c10/util/accumulate.h>

#include "ops/filters/linear.h"
#include "ops/support/cast.h"
#include "ops/support/checks.h"
#include "ops/support/registration.h"
#include "thops/filters.h"

namespace thops {

using at::Tensor;

namespace ops {
namespace {

Sizes threes(const FilterCall& call, int64_t ndim) {
  check_ndim(call.op, ndim);
  call.refuse_footprint();
  call.refuse_gaps();
  return Sizes(call.options.dims.empty() ? ndim : call.options.dims.size(), 3);
}

// Dividing once, at the end, keeps the sums of integers exact.
Tensor box(const FilterCall& call, at::OptionalIntArrayRef size) {
  filter_for(call);
  const Sizes window = call.window(size);
  const Frame frame(call, window, window.size() == 1 && !call.options.footprint);
  LinearFilter filter = window_sum(call, frame);
  filter.divisor = static_cast<double>(c10::multiply_integers(window));
  return apply_linear(call, frame, filter, Weighting::Mean,
                      result_dtype_of(call, call.input.scalar_type()));
}

Tensor weighted(const FilterCall& call, at::TensorList weights, bool is_dense) {
  LinearFilter filter = filter_for(call);
  call.refuse_footprint();
  filter.is_dense = is_dense;
  filter.weights = weights.vec();
  TORCH_CHECK(!filter.is_per_sample(), "thops::", call.op, "(): a weight has shape ",
              weights[0].sym_sizes(), ", but must have one dim");
  const Frame frame(
      call, checked_window(call.op, call.input, weight_window(call.op, call.input, filter)));
  const at::ScalarType dtype = result_dtype_of(call, call.input.scalar_type());
  for (Tensor& weight : filter.weights) {
    check_keeps_gradient(call.op, dtype, "a weight", weight);
    weight = cast(weight, work_dtype(call.input.scalar_type(), dtype));
  }
  return apply_linear(call, frame, filter, Weighting::Sum, dtype);
}

Tensor correlation(const FilterCall& call, const Tensor& weight) {
  return weighted(call, weight, true);
}

Tensor separable(const FilterCall& call, at::TensorList weights) {
  return weighted(call, weights, false);
}

Tensor sobel_along(const FilterCall& call, int64_t dim, int64_t ndim) {
  LinearFilter filter = filter_for(call);
  const Frame frame(call, threes(call, ndim));
  const int64_t count = std::ssize(frame.window);
  const int64_t along =
      frame.place_of(wrap_dim(call.op, dim, call.input.dim())) - (call.input.dim() - count);
  TORCH_CHECK_INDEX(along >= 0, "thops::sobel(): dim is ", dim, ", but must be one of ",
                    call.options.dims.empty() ? "the input's last " : "the ", count, " dims");
  filter.window = frame.window;
  for (int64_t axis = 0; axis < count; ++axis) {
    filter.numbers.insert(filter.numbers.end(),
                          {axis == along ? -1.0 : 1.0, axis == along ? 0.0 : 2.0, 1.0});
  }
  return apply_linear(call, frame, filter, Weighting::Sum,
                      result_dtype_of(call, float_dtype_for(call.input)));
}

Tensor laplacian_of(const FilterCall& call, int64_t ndim) {
  LinearFilter filter = filter_for(call);
  const Frame frame(call, threes(call, ndim));
  filter.window = frame.window;
  filter.is_dense = true;
  filter.numbers.resize(c10::multiply_integers(filter.window));
  const size_t centre = filter.numbers.size() / 2;
  filter.numbers[centre] = -2.0 * static_cast<double>(filter.window.size());
  for (size_t step = 1; step <= centre; step *= 3)
    filter.numbers[centre - step] = filter.numbers[centre + step] = 1;
  return apply_linear(call, frame, filter, Weighting::Sum,
                      result_dtype_of(call, float_dtype_for(call.input)));
}

Tensor plain_box(const Tensor& self, at::IntArrayRef size, std::string_view border,
                 const at::Scalar& value) {
  return box({"box_filter", self, border, value}, size);
}

Tensor plain_correlation(const Tensor& self, const Tensor& weight, std::string_view border,
                         const at::Scalar& value) {
  return correlation({"correlate", self, border, value}, weight);
}

Tensor plain_separable(const Tensor& self, at::TensorList weights, std::string_view border,
                       const at::Scalar& value) {
  return separable({"separable_filter", self, border, value}, weights);
}

Tensor plain_sobel(const Tensor& self, int64_t dim, int64_t ndim, std::string_view border,
                   const at::Scalar& value) {
  return sobel_along({"sobel", self, border, value}, dim, ndim);
}

Tensor plain_laplacian(const Tensor& self, int64_t ndim, std::string_view border,
                       const at::Scalar& value) {
  return laplacian_of({"laplacian", self, border, value}, ndim);
}

constexpr Operator<plain_box> kPlainBox(
    "box_filter(Tensor self, int[2] size, *, str border=\"reflect\", Scalar value=0) -> Tensor");
constexpr Operator<plain_correlation> kPlainCorrelation(
    "correlate(Tensor self, Tensor weight, *, str border=\"reflect\", Scalar value=0) -> Tensor");
constexpr Operator<plain_separable> kPlainSeparable(
    "separable_filter(Tensor self, Tensor[] weights, *, "
    "str border=\"reflect\", Scalar value=0) -> Tensor");
constexpr Operator<plain_sobel> kPlainSobel(
    "sobel(Tensor self, int dim, int ndim=2, *, "
    "str border=\"reflect\", Scalar value=0) -> Tensor");
constexpr Operator<plain_laplacian> kPlainLaplacian(
    "laplacian(Tensor self, int ndim=2, *, str border=\"reflect\", Scalar value=0) -> Tensor");

constexpr KeywordFilter<box> kBox(
    "box_filter.options(Tensor self, int[2]? size=None, " THOPS_FILTER_KEYWORDS);
constexpr KeywordFilter<correlation> kCorrelation(
    "correlate.options(Tensor self, Tensor weight, " THOPS_FILTER_KEYWORDS);
constexpr KeywordFilter<separable> kSeparable(
    "separable_filter.options(Tensor self, Tensor[] weights, " THOPS_FILTER_KEYWORDS);
constexpr KeywordFilter<sobel_along> kSobel(
    "sobel.options(Tensor self, int dim, int ndim=2, " THOPS_FILTER_KEYWORDS);
constexpr KeywordFilter<laplacian_of> kLaplacian(
    "laplacian.options(Tensor self, int ndim=2, " THOPS_FILTER_KEYWORDS);

}  // namespace

TORCH_LIBRARY_FRAGMENT(thops, library) {
  kPlainBox.define_composite(library);
  kPlainCorrelation.define_composite(library);
  kPlainSeparable.define_composite(library);
  kPlainSobel.define_composite(library);
  kPlainLaplacian.define_composite(library);
  kBox.define_composite(library);
  kCorrelation.define_composite(library);
  kSeparable.define_composite(library);
  kSobel.define_composite(library);
  kLaplacian.define_composite(library);
}

}  // namespace ops

Tensor box_filter(const Tensor& self, const Window& size, const Outside& outside) {
  return box_filter(self, size, outside, {});
}

Tensor box_filter(const Tensor& self, const Window& size, const Outside& outside,
                  const WindowOptions& options) {
  return ops::kBox(self, ops::size_of(size), outside, options);
}

Tensor correlate(const Tensor& self, const Tensor& weight, const Outside& outside) {
  return correlate(self, weight, outside, {});
}

Tensor correlate(const Tensor& self, const Tensor& weight, const Outside& outside,
                 const WindowOptions& options) {
  return ops::kCorrelation(self, weight, outside, options);
}

Tensor separable_filter(const Tensor& self, at::TensorList weights, const Outside& outside) {
  return separable_filter(self, weights, outside, {});
}

Tensor separable_filter(const Tensor& self, at::TensorList weights, const Outside& outside,
                        const WindowOptions& options) {
  return ops::kSeparable(self, weights, outside, options);
}

Tensor sobel(const Tensor& self, int64_t dim, int64_t ndim, const Outside& outside) {
  return sobel(self, dim, ndim, outside, {});
}

Tensor sobel(const Tensor& self, int64_t dim, int64_t ndim, const Outside& outside,
             const WindowOptions& options) {
  return ops::kSobel(self, dim, ndim, outside, options);
}

Tensor laplacian(const Tensor& self, int64_t ndim, const Outside& outside) {
  return laplacian(self, ndim, outside, {});
}

Tensor laplacian(const Tensor& self, int64_t ndim, const Outside& outside,
                 const WindowOptions& options) {
  return ops::kLaplacian(self, ndim, outside, options);
}

}  // namespace thops
