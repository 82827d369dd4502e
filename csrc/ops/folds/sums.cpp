// sum, mean, var, std and logsumexp: the folds that compute a number from each slice.
#include <c10/core/DefaultDtype.h>

#include "ops/folds/derivatives.h"
#include "ops/folds/fold.h"
#include "ops/support/cast.h"
#include "ops/support/checks.h"
#include "ops/support/reduction_rules.h"
#include "thops/folds.h"

namespace thops {

using at::Tensor;
using OptionalDims = at::OptionalIntArrayRef;
using OptionalDType = std::optional<at::ScalarType>;
using Correction = std::optional<at::Scalar>;

namespace ops {
namespace {

constexpr const char* name_of(FoldKind kind) {
  if (is_sum(kind)) return kind == FoldKind::Sum ? "sum" : "mean";
  return kind == FoldKind::Variance ? "var" : "std";
}

Tensor fold_numbers(Reduction& reduction, at::Device device, FoldKind kind, at::ScalarType dtype,
                    double correction = 0, Anchor* anchors = nullptr) {
  Tensor result = reduction.empty_result(dtype);
  run_fold(reduction, device, kind, [&](FoldProblem& problem) {
    problem.result_dtype = *kernel_dtype(dtype);
    problem.values = result.mutable_data_ptr();
    problem.correction = correction;
    problem.anchors = anchors;
  });
  return result;
}

// torch casts the input to `dtype` first. Where the kernels get the same result without, they do.
bool sums_without_cast(at::ScalarType input, at::ScalarType dtype) {
  if (at::isIntegralType(input, /*includeBool=*/true)) {
    return input == dtype || at::isIntegralType(dtype, /*includeBool=*/false);
  }
  return input == dtype || (at::isReducedFloatingType(input) && dtype == at::kFloat) ||
         (input == at::kFloat && dtype == at::kDouble);
}

template <FoldKind Kind>
Tensor sum_compute(const Tensor& self, OptionalDims dim, bool keepdim, OptionalDType wanted) {
  const char* op = name_of(Kind);
  const bool widens = !is_floating(real_dtype(op, self)) && Kind == FoldKind::Sum;
  const at::ScalarType dtype = wanted.value_or(widens ? at::kLong : self.scalar_type());
  const bool is_float = is_floating(real_dtype(op, dtype, "dtype is"));
  TORCH_CHECK(is_float || Kind == FoldKind::Sum, "thops::mean(): the result would have dtype ",
              dtype,
              ", but the input's dtype, or the dtype argument, must be a floating-point one");
  Reduction reduction(op, sums_without_cast(self.scalar_type(), dtype) ? self : cast(self, dtype),
                      dim, keepdim);
  const Tensor result = fold_numbers(reduction, self.device(), Kind, is_float ? dtype : at::kLong);
  return result.scalar_type() == dtype ? result : result.to(dtype);
}

template <FoldKind Kind>
Tensor var_compute(const Tensor& self, OptionalDims dim, const Correction& correction,
                   bool keepdim) {
  Reduction reduction(name_of(Kind), self, dim, keepdim);
  TORCH_CHECK(self.is_floating_point(), "thops::", name_of(Kind), "(): input has dtype ",
              self.scalar_type(), ", but must have a floating-point one");
  Tensor scratch;
  Anchor* anchors = nullptr;
  if (self.scalar_type() == at::kDouble && reduction.has_work()) {
    static_assert(sizeof(Anchor) == sizeof(c10::complex<double>));
    scratch = reduction.empty_result(at::kComplexDouble);
    anchors = static_cast<Anchor*>(scratch.mutable_data_ptr());
    run_fold(reduction, self.device(), FoldKind::Spread,
             [&](FoldProblem& problem) { problem.anchors = anchors; });
  }
  return fold_numbers(reduction, self.device(), Kind, self.scalar_type(),
                      correction.value_or(1).toDouble(), anchors);
}

Tensor logsumexp_compute(const Tensor& self, at::IntArrayRef dim, bool keepdim) {
  const Tensor input = is_floating(real_dtype("logsumexp", self))
                           ? self
                           : self.to(c10::get_default_dtype_as_scalartype());
  Reduction reduction("logsumexp", input, dim, keepdim);
  return fold_numbers(reduction, self.device(), FoldKind::LogSumExp, input.scalar_type());
}

constexpr Operator<sum_compute<FoldKind::Sum>> kSum(
    "sum(Tensor self, int[1]? dim=None, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor");
constexpr Operator<sum_compute<FoldKind::Mean>> kMean(
    "mean(Tensor self, int[1]? dim=None, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor");
constexpr Operator<var_compute<FoldKind::Variance>> kVar(
    "var(Tensor self, int[1]? dim=None, *, Scalar? correction=None, bool keepdim=False) -> Tensor");
constexpr Operator<var_compute<FoldKind::Deviation>> kStd(
    "std(Tensor self, int[1]? dim=None, *, Scalar? correction=None, bool keepdim=False) -> Tensor");
constexpr Operator<logsumexp_compute> kLogSumExp(
    "logsumexp(Tensor self, int[1] dim, bool keepdim=False) -> Tensor");

template <const auto& Op, FoldKind Kind>
Tensor sum_autograd(const Tensor& self, OptionalDims dim, bool keepdim, OptionalDType dtype) {
  Tensor result = below_autograd([&] { return Op(self, dim, keepdim, dtype); });
  if (!wants_derivative(self) || !result.is_floating_point()) return result;
  constexpr bool kIsSum = Kind == FoldKind::Sum;
  attach_fold_derivatives(result, kIsSum ? "ThopsSumBackward" : "ThopsMeanBackward", self,
                          {self, dim, keepdim}, kIsSum ? weigh_sum : weigh_mean);
  return result;
}

template <const auto& Op, FoldKind Kind>
Tensor var_autograd(const Tensor& self, OptionalDims dim, const Correction& correction,
                    bool keepdim) {
  Tensor result = below_autograd([&] { return Op(self, dim, correction, keepdim); });
  if (!wants_derivative(self)) return result;
  constexpr bool kIsVariance = Kind == FoldKind::Variance;
  attach_fold_derivatives(result, kIsVariance ? "ThopsVarBackward" : "ThopsStdBackward", self,
                          {self, dim, keepdim, correction.value_or(1).toDouble()},
                          kIsVariance ? weigh_variance : weigh_deviation);
  return result;
}

Tensor logsumexp_autograd(const Tensor& self, at::IntArrayRef dim, bool keepdim) {
  Tensor result = below_autograd([&] { return kLogSumExp(self, dim, keepdim); });
  if (!wants_derivative(self)) return result;
  attach_fold_derivatives(result, "ThopsLogsumexpBackward", self, {self, dim, keepdim},
                          weigh_logsumexp);
  return result;
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(thops, library) {
  define_reduction<kSum>(library, sum_autograd<kSum, FoldKind::Sum>);
  define_reduction<kMean>(library, sum_autograd<kMean, FoldKind::Mean>);
  define_reduction<kVar>(library, var_autograd<kVar, FoldKind::Variance>);
  define_reduction<kStd>(library, var_autograd<kStd, FoldKind::Deviation>);
  define_reduction<kLogSumExp>(library, logsumexp_autograd);
}

}  // namespace ops

Tensor sum(const Tensor& self, OptionalDims dim, bool keepdim, OptionalDType dtype) {
  return ops::kSum(self, dim, keepdim, dtype);
}

Tensor mean(const Tensor& self, OptionalDims dim, bool keepdim, OptionalDType dtype) {
  return ops::kMean(self, dim, keepdim, dtype);
}

Tensor var(const Tensor& self, OptionalDims dim, const Correction& correction, bool keepdim) {
  return ops::kVar(self, dim, correction, keepdim);
}

Tensor std(const Tensor& self, OptionalDims dim, const Correction& correction, bool keepdim) {
  return ops::kStd(self, dim, correction, keepdim);
}

Tensor logsumexp(const Tensor& self, at::IntArrayRef dim, bool keepdim) {
  return ops::kLogSumExp(self, dim, keepdim);
}

}  // namespace thops
