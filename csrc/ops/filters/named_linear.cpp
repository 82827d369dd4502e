// The public linear filters but the Gaussian: each is a choice of weights.
#include <c10/core/DefaultDtype.h>
#include <c10/util/accumulate.h>

#include "ops/filters/linear.h"
#include "ops/filters/memory_format.h"
#include "ops/support/checks.h"
#include "ops/support/registration.h"
#include "thops/filters.h"

namespace thops {

using at::Tensor;

namespace ops {
namespace {

at::ScalarType float_dtype(const Tensor& self) {
  return self.is_floating_point() ? self.scalar_type() : c10::get_default_dtype_as_scalartype();
}

Sizes threes(const char* op, const Tensor& self, int64_t ndim) {
  TORCH_CHECK(ndim >= 1 && ndim <= kAxes, "thops::", op, "(): ndim is ", ndim,
              ", but must be 1, 2 or 3");
  Sizes window(ndim, 3);
  check_window(op, self, window);
  return window;
}

// Dividing once, at the end, keeps the sums of integers exact.
Tensor box_composite(const Tensor& self, at::IntArrayRef size, std::string_view border,
                     const at::Scalar& value) {
  LinearFilter filter = filter_for("box_filter", self, border, value);
  filter.window = checked_window("box_filter", self, size);
  filter.numbers.assign(c10::sum_integers(filter.window), 1);
  filter.divisor = static_cast<double>(c10::multiply_integers(filter.window));
  return filter(self, self.scalar_type());
}

Tensor weighted(const char* op, const Tensor& self, at::TensorList weights, bool is_dense,
                std::string_view border, const at::Scalar& value) {
  LinearFilter filter = filter_for(op, self, border, value);
  checked_window(op, self, weight_window(op, self, weights, is_dense));
  filter.is_dense = is_dense;
  for (const Tensor& weight : weights) {
    check_keeps_gradient(op, self, "a weight", weight);
    filter.weights.push_back(weight.to(work_dtype(self.scalar_type())));
  }
  return filter(self, self.scalar_type());
}

Tensor correlate_composite(const Tensor& self, const Tensor& weight, std::string_view border,
                           const at::Scalar& value) {
  return weighted("correlate", self, weight, true, border, value);
}

Tensor separable_composite(const Tensor& self, at::TensorList weights, std::string_view border,
                           const at::Scalar& value) {
  return weighted("separable_filter", self, weights, false, border, value);
}

Tensor sobel_composite(const Tensor& self, int64_t dim, int64_t ndim, std::string_view border,
                       const at::Scalar& value) {
  LinearFilter filter = filter_for("sobel", self, border, value);
  filter.window = threes("sobel", self, ndim);
  const int64_t along = wrap_dim("sobel", dim, self.dim()) - (self.dim() - ndim);
  TORCH_CHECK_INDEX(along >= 0, "thops::sobel(): dim is ", dim,
                    ", but must be one of the input's last ", ndim, " dims");
  for (int64_t axis = 0; axis < ndim; ++axis) {
    filter.numbers.insert(filter.numbers.end(),
                          {axis == along ? -1.0 : 1.0, axis == along ? 0.0 : 2.0, 1.0});
  }
  return filter(self, float_dtype(self));
}

Tensor laplacian_composite(const Tensor& self, int64_t ndim, std::string_view border,
                           const at::Scalar& value) {
  LinearFilter filter = filter_for("laplacian", self, border, value);
  filter.window = threes("laplacian", self, ndim);
  filter.is_dense = true;
  filter.numbers.resize(c10::multiply_integers(filter.window));
  const size_t centre = filter.numbers.size() / 2;
  filter.numbers[centre] = -2.0 * static_cast<double>(ndim);
  for (size_t step = 1; step <= centre; step *= 3)
    filter.numbers[centre - step] = filter.numbers[centre + step] = 1;
  return filter(self, float_dtype(self));
}

constexpr PublicFilter<box_composite> kBoxFilter(
    "box_filter(Tensor self, int[2] size, *, str border=\"reflect\", Scalar value=0) -> Tensor");
constexpr PublicFilter<correlate_composite> kCorrelate(
    "correlate(Tensor self, Tensor weight, *, str border=\"reflect\", Scalar value=0) -> Tensor");
constexpr PublicFilter<separable_composite> kSeparableFilter(
    "separable_filter(Tensor self, Tensor[] weights, *, "
    "str border=\"reflect\", Scalar value=0) -> Tensor");
constexpr PublicFilter<sobel_composite> kSobel(
    "sobel(Tensor self, int dim, int ndim=2, *, "
    "str border=\"reflect\", Scalar value=0) -> Tensor");
constexpr PublicFilter<laplacian_composite> kLaplacian(
    "laplacian(Tensor self, int ndim=2, *, str border=\"reflect\", Scalar value=0) -> Tensor");

}  // namespace

TORCH_LIBRARY_FRAGMENT(thops, library) {
  kBoxFilter.define_composite(library);
  kCorrelate.define_composite(library);
  kSeparableFilter.define_composite(library);
  kSobel.define_composite(library);
  kLaplacian.define_composite(library);
}

}  // namespace ops

Tensor box_filter(const Tensor& self, const Window& size, const Outside& outside) {
  return ops::kBoxFilter(self, size.sizes(), outside.border, outside.value);
}

Tensor box_filter(const Tensor& self, const Window& size, const Outside& outside,
                  at::MemoryFormat memory_format) {
  return ops::kBoxFilter(self, size.sizes(), outside.border, outside.value, memory_format);
}

Tensor correlate(const Tensor& self, const Tensor& weight, const Outside& outside) {
  return ops::kCorrelate(self, weight, outside.border, outside.value);
}

Tensor correlate(const Tensor& self, const Tensor& weight, const Outside& outside,
                 at::MemoryFormat memory_format) {
  return ops::kCorrelate(self, weight, outside.border, outside.value, memory_format);
}

Tensor separable_filter(const Tensor& self, at::TensorList weights, const Outside& outside) {
  return ops::kSeparableFilter(self, weights, outside.border, outside.value);
}

Tensor separable_filter(const Tensor& self, at::TensorList weights, const Outside& outside,
                        at::MemoryFormat memory_format) {
  return ops::kSeparableFilter(self, weights, outside.border, outside.value, memory_format);
}

Tensor sobel(const Tensor& self, int64_t dim, int64_t ndim, const Outside& outside) {
  return ops::kSobel(self, dim, ndim, outside.border, outside.value);
}

Tensor sobel(const Tensor& self, int64_t dim, int64_t ndim, const Outside& outside,
             at::MemoryFormat memory_format) {
  return ops::kSobel(self, dim, ndim, outside.border, outside.value, memory_format);
}

Tensor laplacian(const Tensor& self, int64_t ndim, const Outside& outside) {
  return ops::kLaplacian(self, ndim, outside.border, outside.value);
}

Tensor laplacian(const Tensor& self, int64_t ndim, const Outside& outside,
                 at::MemoryFormat memory_format) {
  return ops::kLaplacian(self, ndim, outside.border, outside.value, memory_format);
}

}  // namespace thops
