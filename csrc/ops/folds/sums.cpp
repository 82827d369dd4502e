// sum, mean, var, std and logsumexp: the folds that compute a number from each slice.
#include <c10/core/DefaultDtype.h>

#include "ops/folds/derivatives.h"
#include "ops/folds/fold.h"
#include "ops/support/autograd.h"
#include "ops/support/checks.h"
#include "ops/support/registration.h"
#include "ops/support/vmap.h"
#include "thops/folds.h"

namespace thops {

using at::Tensor;
using Dims = at::OptionalIntArrayRef;
using OptionalDType = std::optional<at::ScalarType>;
using Correction = std::optional<at::Scalar>;

namespace ops {
namespace {

constexpr const char* name_of(FoldKind kind) {
  if (is_sum(kind)) return kind == FoldKind::Sum ? "sum" : "mean";
  return kind == FoldKind::Variance ? "var" : "std";
}

template <FoldKind Kind>
Tensor call_sum(const Tensor& self, Dims dim, bool keepdim, OptionalDType dtype) {
  static const auto handle = find_operator<decltype(thops::sum)>(name_of(Kind));
  return handle.call(self, dim, keepdim, dtype);
}

// `IsWide` is for wide_std.
template <FoldKind Kind, bool IsWide = false>
Tensor call_var(const Tensor& self, Dims dim, const Correction& correction, bool keepdim) {
  static const auto handle =
      find_operator<decltype(thops::var)>(IsWide ? "_wide_std" : name_of(Kind));
  return handle.call(self, dim, correction, keepdim);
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
Tensor sum_compute(const Tensor& self, Dims dim, bool keepdim, OptionalDType wanted) {
  const char* op = name_of(Kind);
  const bool widens = !is_floating(real_dtype(op, self)) && Kind == FoldKind::Sum;
  const at::ScalarType dtype = wanted.value_or(widens ? at::kLong : self.scalar_type());
  const bool is_float = is_floating(real_dtype(op, dtype, "dtype is"));
  TORCH_CHECK(is_float || Kind == FoldKind::Sum, "thops::mean(): the result would have dtype ",
              dtype,
              ", but the input's dtype, or the dtype argument, must be a floating-point one");
  Reduction reduction(op, sums_without_cast(self.scalar_type(), dtype) ? self : self.to(dtype), dim,
                      keepdim);
  const Tensor result = fold_numbers(reduction, self.device(), Kind, is_float ? dtype : at::kLong);
  return result.scalar_type() == dtype ? result : result.to(dtype);
}

template <FoldKind Kind, bool IsWide>
Tensor var_compute(const Tensor& self, Dims dim, const Correction& correction, bool keepdim) {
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
  return fold_numbers(reduction, self.device(), Kind, IsWide ? at::kDouble : self.scalar_type(),
                      correction.value_or(1).toDouble(), anchors);
}

Tensor logsumexp_compute(const Tensor& self, at::IntArrayRef dim, bool keepdim) {
  const Tensor input = is_floating(real_dtype("logsumexp", self))
                           ? self
                           : self.to(c10::get_default_dtype_as_scalartype());
  Reduction reduction("logsumexp", input, dim, keepdim);
  return fold_numbers(reduction, self.device(), FoldKind::LogSumExp, input.scalar_type());
}

template <FoldKind Kind>
Tensor sum_autograd(const Tensor& self, Dims dim, bool keepdim, OptionalDType dtype) {
  Tensor result = below_autograd([&] { return call_sum<Kind>(self, dim, keepdim, dtype); });
  if (!wants_derivative(self) || !result.is_floating_point()) return result;
  constexpr bool kIsSum = Kind == FoldKind::Sum;
  attach_fold_derivatives(result, kIsSum ? "ThopsSumBackward" : "ThopsMeanBackward", self,
                          {self, dim, keepdim}, kIsSum ? weigh_sum : weigh_mean);
  return result;
}

template <FoldKind Kind, bool IsWide>
Tensor var_autograd(const Tensor& self, Dims dim, const Correction& correction, bool keepdim) {
  Tensor result =
      below_autograd([&] { return call_var<Kind, IsWide>(self, dim, correction, keepdim); });
  if (!wants_derivative(self)) return result;
  constexpr bool kIsVariance = Kind == FoldKind::Variance;
  attach_fold_derivatives(result, kIsVariance ? "ThopsVarBackward" : "ThopsStdBackward", self,
                          {self, dim, keepdim, correction.value_or(1).toDouble()},
                          kIsVariance ? weigh_variance : weigh_deviation);
  return result;
}

Tensor logsumexp_autograd(const Tensor& self, at::IntArrayRef dim, bool keepdim) {
  Tensor result = below_autograd([&] { return thops::logsumexp(self, dim, keepdim); });
  if (!wants_derivative(self)) return result;
  attach_fold_derivatives(result, "ThopsLogsumexpBackward", self, {self, dim, keepdim},
                          weigh_logsumexp);
  return result;
}

template <FoldKind Kind>
Tensor sum_vmap(const Tensor& self, Dims dim, bool keepdim, OptionalDType dtype) {
  return vmap_fold(name_of(Kind), self, dim, keepdim,
                   [&](const Tensor& x, at::IntArrayRef dims, bool keep) {
                     return call_sum<Kind>(x, dims, keep, dtype);
                   });
}

template <FoldKind Kind, bool IsWide>
Tensor var_vmap(const Tensor& self, Dims dim, const Correction& correction, bool keepdim) {
  return vmap_fold(name_of(Kind), self, dim, keepdim,
                   [&](const Tensor& x, at::IntArrayRef dims, bool keep) {
                     return call_var<Kind, IsWide>(x, dims, correction, keep);
                   });
}

Tensor logsumexp_vmap(const Tensor& self, at::IntArrayRef dim, bool keepdim) {
  return vmap_fold("logsumexp", self, dim, keepdim, thops::logsumexp);
}

template <FoldKind Kind, bool IsWide = false>
void define_fold(torch::Library& library) {
  const std::string head =
      std::string(IsWide ? "_wide_std" : name_of(Kind)) + "(Tensor self, int[1]? dim=None, ";
  if constexpr (is_sum(Kind)) {
    define_operator<sum_compute<Kind>, sum_autograd<Kind>, sum_vmap<Kind>>(
        library, head + "bool keepdim=False, *, ScalarType? dtype=None) -> Tensor");
  } else {
    define_operator<var_compute<Kind, IsWide>, var_autograd<Kind, IsWide>, var_vmap<Kind, IsWide>>(
        library, head + "*, Scalar? correction=None, bool keepdim=False) -> Tensor");
  }
}

}  // namespace

Tensor wide_std(const Tensor& input, Dims dim, const Correction& correction, bool keepdim) {
  return call_var<FoldKind::Deviation, /*IsWide=*/true>(input, dim, correction, keepdim);
}

TORCH_LIBRARY_FRAGMENT(thops, library) {
  define_fold<FoldKind::Sum>(library);
  define_fold<FoldKind::Mean>(library);
  define_fold<FoldKind::Variance>(library);
  define_fold<FoldKind::Deviation>(library);
  define_fold<FoldKind::Deviation, /*IsWide=*/true>(library);
  define_operator<logsumexp_compute, logsumexp_autograd, logsumexp_vmap>(
      library, "logsumexp(Tensor self, int[1] dim, bool keepdim=False) -> Tensor");
}

}  // namespace ops

Tensor sum(const Tensor& self, Dims dim, bool keepdim, OptionalDType dtype) {
  return ops::call_sum<FoldKind::Sum>(self, dim, keepdim, dtype);
}

Tensor mean(const Tensor& self, Dims dim, bool keepdim, OptionalDType dtype) {
  return ops::call_sum<FoldKind::Mean>(self, dim, keepdim, dtype);
}

Tensor var(const Tensor& self, Dims dim, const Correction& correction, bool keepdim) {
  return ops::call_var<FoldKind::Variance>(self, dim, correction, keepdim);
}

Tensor std(const Tensor& self, Dims dim, const Correction& correction, bool keepdim) {
  return ops::call_var<FoldKind::Deviation>(self, dim, correction, keepdim);
}

Tensor logsumexp(const Tensor& self, at::IntArrayRef dim, bool keepdim) {
  static const auto handle = ops::find_operator<decltype(thops::logsumexp)>("logsumexp");
  return handle.call(self, dim, keepdim);
}

}  // namespace thops
