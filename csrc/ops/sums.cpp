// sum, mean, var, std and logsumexp: the folds that compute a number from each slice.
#include <ATen/TensorOperators.h>
#include <c10/core/DefaultDtype.h>

#include "ops/autograd.h"
#include "ops/checks.h"
#include "ops/derivatives.h"
#include "ops/fold.h"
#include "ops/registration.h"
#include "ops/vmap.h"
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

template <FoldKind Kind>
Tensor call_var(const Tensor& self, Dims dim, const Correction& correction, bool keepdim) {
  static const auto handle = find_operator<decltype(thops::var)>(name_of(Kind));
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

template <FoldKind Kind>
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

// What the derivatives of a fold need to know of its call.
struct FoldedDims {
  at::DimVector dims;
  bool keepdim;
  c10::SymDimVector input_sizes;
  c10::SymInt length;

  FoldedDims(const Tensor& input, Dims dim, bool keepdim)
      : keepdim(keepdim), input_sizes(input.sym_sizes().begin(), input.sym_sizes().end()) {
    const DimSet set = reduced_dims("fold", dim, input.dim());
    dims = dim_list(set);
    length = slice_length(input, set);
  }

  // A result, shaped to broadcast against the input.
  Tensor unfold(Tensor result) const {
    for (const int64_t dim : dims) result = keepdim ? result : result.unsqueeze(dim);
    return result;
  }
};

// Each of these folds has one partial derivative per element. `weigh(folded, amounts, saved)`
// multiplies by them; `saved` is the input and the result, if `needs_values`.
template <class Call, class Weigh>
Tensor differentiate_fold(const char* name, const Tensor& self, Dims dim, bool keepdim,
                          bool needs_values, Call call, Weigh weigh) {
  Tensor result = below_autograd(call);
  if (!wants_derivative(self) || !result.is_floating_point()) return result;
  const FoldedDims folded(self, dim, keepdim);
  const auto backward = [folded, weigh](const Tensor& grad, const Tensors& saved,
                                        const std::vector<bool>&) {
    return Tensors{weigh(folded, folded.unfold(grad), saved).expand_symint(folded.input_sizes)};
  };
  const auto tangent = [&](const Tensors& tangents, const Tensors& saved) {
    return thops::sum(weigh(folded, tangents[0], saved), dim, keepdim, result.scalar_type());
  };
  attach_derivatives(
      result,
      {name, {self}, needs_values ? Tensors{self} : Tensors{}, needs_values, backward, tangent});
  return result;
}

template <FoldKind Kind>
Tensor sum_autograd(const Tensor& self, Dims dim, bool keepdim, OptionalDType dtype) {
  return differentiate_fold(
      Kind == FoldKind::Sum ? "ThopsSumBackward" : "ThopsMeanBackward", self, dim, keepdim, false,
      [&] { return call_sum<Kind>(self, dim, keepdim, dtype); },
      [](const FoldedDims& folded, const Tensor& amounts, const Tensors&) {
        return Kind == FoldKind::Sum ? amounts : amounts / at::Scalar(folded.length);
      });
}

template <FoldKind Kind>
Tensor var_autograd(const Tensor& self, Dims dim, const Correction& correction, bool keepdim) {
  return differentiate_fold(
      Kind == FoldKind::Variance ? "ThopsVarBackward" : "ThopsStdBackward", self, dim, keepdim,
      true, [&] { return call_var<Kind>(self, dim, correction, keepdim); },
      [removed = correction.value_or(1).toDouble()](const FoldedDims& folded, const Tensor& amounts,
                                                    const Tensors& saved) {
        const Tensor centered = saved[0] - thops::mean(saved[0], folded.dims, /*keepdim=*/true);
        const at::Scalar freedom((c10::SymFloat(folded.length) - removed).max(0.0));
        if (Kind == FoldKind::Variance) return centered * (2 * amounts) / freedom;
        // As in torch, a constant slice has a zero gradient.
        const Tensor deviation = folded.unfold(saved[1]);
        return centered / deviation.masked_fill(deviation == 0, INFINITY) * amounts / freedom;
      });
}

Tensor logsumexp_autograd(const Tensor& self, at::IntArrayRef dim, bool keepdim) {
  return differentiate_fold(
      "ThopsLogsumexpBackward", self, dim, keepdim, true,
      [&] { return thops::logsumexp(self, dim, keepdim); },
      [](const FoldedDims& folded, const Tensor& amounts, const Tensors& saved) {
        const Tensor result = folded.unfold(saved[1]);
        return (saved[0] - result.masked_fill(result == -INFINITY, 0)).exp() * amounts;
      });
}

// `call(input, dims, keepdim)` calls the operator again.
template <class Call>
Tensor vmap_fold(const char* op, const Tensor& self, Dims dim, bool keepdim, Call call) {
  const VmapInput batch(self);
  at::DimVector dims = dim_list(reduced_dims(op, dim, self.dim()));
  if (!batch.is_batched()) return call(self, dims, keepdim);
  if (self.dim() == 0) return batch.wrap(call(batch.physical().unsqueeze(1), 1, false));
  for (int64_t& each : dims) ++each;
  return batch.wrap(call(batch.physical(), dims, keepdim));
}

template <FoldKind Kind>
Tensor sum_vmap(const Tensor& self, Dims dim, bool keepdim, OptionalDType dtype) {
  return vmap_fold(name_of(Kind), self, dim, keepdim,
                   [&](const Tensor& x, at::IntArrayRef dims, bool keep) {
                     return call_sum<Kind>(x, dims, keep, dtype);
                   });
}

template <FoldKind Kind>
Tensor var_vmap(const Tensor& self, Dims dim, const Correction& correction, bool keepdim) {
  return vmap_fold(name_of(Kind), self, dim, keepdim,
                   [&](const Tensor& x, at::IntArrayRef dims, bool keep) {
                     return call_var<Kind>(x, dims, correction, keep);
                   });
}

Tensor logsumexp_vmap(const Tensor& self, at::IntArrayRef dim, bool keepdim) {
  return vmap_fold("logsumexp", self, dim, keepdim, thops::logsumexp);
}

template <FoldKind Kind>
void define_fold(torch::Library& library) {
  const std::string head = std::string(name_of(Kind)) + "(Tensor self, int[1]? dim=None, ";
  if constexpr (is_sum(Kind)) {
    define_operator<sum_compute<Kind>, sum_autograd<Kind>, sum_vmap<Kind>>(
        library, head + "bool keepdim=False, *, ScalarType? dtype=None) -> Tensor");
  } else {
    define_operator<var_compute<Kind>, var_autograd<Kind>, var_vmap<Kind>>(
        library, head + "*, Scalar? correction=None, bool keepdim=False) -> Tensor");
  }
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(thops, library) {
  define_fold<FoldKind::Sum>(library);
  define_fold<FoldKind::Mean>(library);
  define_fold<FoldKind::Variance>(library);
  define_fold<FoldKind::Deviation>(library);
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
