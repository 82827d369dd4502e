// cumsum and cumprod.
#include <ATen/TensorOperators.h>
#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/ops/where.h>

#include "ops/scans/scan.h"
#include "ops/support/autograd.h"
#include "ops/support/cast.h"
#include "ops/support/derivatives.h"
#include "ops/support/registration.h"
#include "thops/scans.h"

namespace thops {

using at::Tensor;
using OptionalDType = std::optional<at::ScalarType>;

namespace ops {
namespace {

// torch casts the input to `dtype` first. Where the kernels get the same result without, they do.
bool scans_without_cast(DType input, DType dtype) {
  if (!is_floating(input)) return !is_floating(dtype);
  return input == dtype || (is_floating(dtype) && width_of(dtype) > width_of(input));
}

template <ScanKind Kind>
Tensor total_compute(const Tensor& self, int64_t dim, OptionalDType wanted, bool reverse,
                     bool exclusive) {
  const char* op = Kind == ScanKind::Sum ? "cumsum" : "cumprod";
  const DType own = real_dtype(op, self);
  const at::ScalarType dtype = wanted.value_or(is_floating(own) ? self.scalar_type() : at::kLong);
  const DType result = real_dtype(op, dtype, "dtype is");
  TORCH_CHECK_NOT_IMPLEMENTED(result != DType::Bool, "thops::", op,
                              "(): dtype is Bool, but must be a number's");
  return run_scan({op, Kind, dim, reverse, exclusive},
                  scans_without_cast(own, result) ? self : cast(self, dtype), dtype);
}

constexpr Operator<total_compute<ScanKind::Sum>> kCumsum(
    "cumsum(Tensor self, int dim, *, ScalarType? dtype=None, bool reverse=False, "
    "bool exclusive=False) -> Tensor");
constexpr Operator<total_compute<ScanKind::Product>> kCumprod(
    "cumprod(Tensor self, int dim, *, ScalarType? dtype=None, bool reverse=False, "
    "bool exclusive=False) -> Tensor");

// One way of scanning, as the formulas of derivatives use it.
struct Direction {
  int64_t dim;
  bool reverse;
  bool exclusive;

  Tensor sums(const Tensor& terms) const {
    return kCumsum(terms, dim, std::nullopt, reverse, exclusive);
  }
  Tensor products(const Tensor& factors) const {
    return kCumprod(factors, dim, std::nullopt, reverse, exclusive);
  }
  Direction adjoint() const { return {dim, !reverse, exclusive}; }
};

// A product's slope by a factor is the product over that factor, unless it is a zero. The slope by
// the first zero is the product with a 1 in its place. That by a later one is 0, but for the second
// it changes with the first, which a second derivative has to see.
class ProductSlopes {
 public:
  // A result of 16 bits is too coarse to divide.
  ProductSlopes(Direction direction, const Tensor& input, const Tensor& result)
      : direction_(direction),
        factors_(cast(input, result.scalar_type())
                     .to(result.element_size() == 2 ? at::kFloat : result.scalar_type())),
        products_(result.element_size() == 2 ? direction.products(factors_) : result),
        is_zero_(factors_ == 0),
        divisors_(factors_.masked_fill(is_zero_, 1)) {}

  Tensor gradient(const Tensor& given) const {
    const Tensor grad = given.to(factors_.scalar_type());
    Tensor total =
        (direction_.adjoint().sums(grad * products_) / divisors_).masked_fill(is_zero_, 0);
    for_each_zero([&](const Tensor& is_it, const Tensor& products) {
      total = at::where(is_it, direction_.adjoint().sums(grad * products), total);
    });
    return total;
  }

  Tensor tangent(const Tensor& given) const {
    const Tensor change = given.to(factors_.scalar_type());
    Tensor total = products_ * direction_.sums((change / divisors_).masked_fill(is_zero_, 0));
    for_each_zero([&](const Tensor& is_it, const Tensor& products) {
      total = total + products * direction_.sums(at::where(is_it, change, 0));
    });
    return total;
  }

 private:
  template <class Visit>
  void for_each_zero(Visit visit) const {
    const Tensor numbers = Direction{direction_.dim, direction_.reverse, false}.sums(is_zero_);
    const bool is_followed = wants_derivative(factors_) || at::isTensorSubclassLike(factors_);
    for (int number = 1; number <= (is_followed ? 2 : 1); ++number) {
      const Tensor is_it = is_zero_.logical_and(numbers == number);
      visit(is_it, direction_.products(factors_.masked_fill(is_it, 1)));
    }
  }

  Direction direction_;
  Tensor factors_;
  Tensor products_;
  Tensor is_zero_;
  Tensor divisors_;
};

Tensor cumsum_autograd(const Tensor& self, int64_t dim, OptionalDType dtype, bool reverse,
                       bool exclusive) {
  Tensor result = below_autograd([&] { return kCumsum(self, dim, dtype, reverse, exclusive); });
  if (!wants_derivative(self) || !result.is_floating_point()) return result;
  const Direction direction{dim, reverse, exclusive};
  const auto backward = [direction, own = self.scalar_type()](const Tensor& grad, const Tensors&,
                                                              const std::vector<bool>&) {
    return Tensors{cast(direction.adjoint().sums(grad), own)};
  };
  const auto tangent = [&](const Tensors& tangents, const Tensors&) {
    return kCumsum(tangents[0], dim, result.scalar_type(), reverse, exclusive);
  };
  attach_derivatives(
      result,
      {"ThopsCumsumBackward", {self}, {}, false, backward, tangent, {dim, reverse, exclusive}});
  return result;
}

Tensor cumprod_autograd(const Tensor& self, int64_t dim, OptionalDType dtype, bool reverse,
                        bool exclusive) {
  Tensor result = below_autograd([&] { return kCumprod(self, dim, dtype, reverse, exclusive); });
  if (!wants_derivative(self) || !result.is_floating_point()) return result;
  const Direction direction{dim, reverse, exclusive};
  const auto backward = [direction](const Tensor& grad, const Tensors& saved,
                                    const std::vector<bool>&) {
    return Tensors{
        cast(ProductSlopes(direction, saved[0], saved[1]).gradient(grad), saved[0].scalar_type())};
  };
  const auto tangent = [&](const Tensors& tangents, const Tensors& saved) {
    return ProductSlopes(direction, saved[0], saved[1])
        .tangent(tangents[0])
        .to(result.scalar_type());
  };
  attach_derivatives(
      result,
      {"ThopsCumprodBackward", {self}, {self}, true, backward, tangent, {dim, reverse, exclusive}});
  return result;
}

template <const auto& Op>
Tensor total_vmap(const Tensor& self, int64_t dim, OptionalDType dtype, bool reverse,
                  bool exclusive) {
  return vmap_along(Op.name(), self, dim, [&](const Tensor& input, int64_t along) {
    return Op(input, along, dtype, reverse, exclusive);
  });
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(thops, library) {
  kCumsum.define_kernel(library, cumsum_autograd, total_vmap<kCumsum>);
  kCumprod.define_kernel(library, cumprod_autograd, total_vmap<kCumprod>);
}

}  // namespace ops

Tensor cumsum(const Tensor& self, int64_t dim, OptionalDType dtype, bool reverse, bool exclusive) {
  return ops::kCumsum(self, dim, dtype, reverse, exclusive);
}

Tensor cumprod(const Tensor& self, int64_t dim, OptionalDType dtype, bool reverse, bool exclusive) {
  return ops::kCumprod(self, dim, dtype, reverse, exclusive);
}

}  // namespace thops
