// The folds that are fused programs: those that skip NaN, and vector_norm.
#include <cmath>

#include "ops/folds/steps.h"
#include "ops/fusion/slices.h"
#include "ops/support/checks.h"
#include "ops/support/reduction.h"
#include "ops/support/registration.h"
#include "thops/folds.h"

namespace thops {

using at::Tensor;
using OptionalDims = at::OptionalIntArrayRef;
using OptionalDType = std::optional<at::ScalarType>;
using Correction = std::optional<at::Scalar>;

namespace ops {
namespace {

// `steps` define `result` from x, which is the input in that dtype, and from the number p.
Tensor fold_by_program(const char* op, const std::string& steps, const Tensor& self,
                       OptionalDims dim, bool keepdim, at::ScalarType dtype, double p = 0) {
  const SliceDims dims = SliceDims::of(op, dim, self.dim());
  const std::string cast = name_in_programs(dtype);
  Tensor result = call_slices("input, p -> x = " + cast + "(input);" + steps + cast + "(result)",
                              {{self}, {{}, p}}, {self.sym_sizes(), dims.from_last})[0];
  const at::DimVector reduced = dim_list(reduced_dims(op, dim, self.dim()));
  for (auto each = reduced.rbegin(); !keepdim && each != reduced.rend(); ++each)
    result = result.squeeze(*each);
  return result;
}

at::ScalarType float_dtype(const char* op, const Tensor& self, OptionalDType wanted) {
  const bool is_float = is_floating(real_dtype(op, self));
  TORCH_CHECK(is_float, "thops::", op, "(): input has dtype ", self.scalar_type(),
              ", but must have a floating-point one");
  TORCH_CHECK(!wanted || is_floating(real_dtype(op, *wanted, "dtype is")), "thops::", op,
              "(): dtype is ", wanted.value_or(at::kFloat), ", but must be a floating-point one");
  return wanted.value_or(self.scalar_type());
}

constexpr const char* kSkipping =
    "skips = isnan(x); known = where(skips, 0, x); count = total(float32(not skips));";

Tensor nansum_compute(const Tensor& self, OptionalDims dim, bool keepdim, OptionalDType wanted) {
  const bool is_float = is_floating(real_dtype("nansum", self));
  const at::ScalarType dtype = wanted.value_or(is_float ? self.scalar_type() : at::kLong);
  real_dtype("nansum", dtype, "dtype is");
  return fold_by_program("nansum", "result = sum(where(isnan(input), 0, x));", self, dim, keepdim,
                         dtype);
}

// The total of float64 numbers can overflow where their mean does not.
constexpr const char* kMeanOfDoubles =
    "result = where(isfinite(total(known)), total(known) / count,"
    "  mean(known) * (length(x) / count));";

Tensor nanmean_compute(const Tensor& self, OptionalDims dim, bool keepdim, OptionalDType wanted) {
  const at::ScalarType dtype = float_dtype("nanmean", self, wanted);
  const char* mean = dtype == at::kDouble ? kMeanOfDoubles : "result = total(known) / count;";
  return fold_by_program("nanmean", std::string(kSkipping) + mean, self, dim, keepdim, dtype);
}

// The steps of var, where the center of a narrower type is the first number that is known.
template <bool TakesRoot>
Tensor nanvar_compute(const Tensor& self, OptionalDims dim, const Correction& correction,
                      bool keepdim) {
  const char* op = TakesRoot ? "nanstd" : "nanvar";
  const at::ScalarType dtype = float_dtype(op, self, std::nullopt);
  std::string steps = kSkipping;
  if (dtype == at::kDouble) {
    steps.append(kMeanOfDoubles).append("largest = amax(abs(known));").append(kStepsToScale);
    steps += "d = x * scale - detach(result) * scale;";
  } else {
    // Narrow positions are faster.
    const bool is_short = TORCH_STATICALLY_KNOWN_TRUE(self.sym_numel().sym_le(INT32_MAX));
    const std::string narrow = is_short ? "int32" : "int64";
    steps += "first = amin(where(skips, " + narrow + "(length(x) - 1), " + narrow +
             "(position(x))));" + "scale = 1; d = float64(x) - float64(detach(take(x, first)));";
  }
  steps +=
      "d = where(skips, 0, d); offset = sum(d); squares = sum(d * d) - offset * (offset / count);"
      "result = where(squares < 0, 0, squares) / clamp_min(count - p, 0);";
  steps += TakesRoot ? "result = where(result == 0, 0, sqrt(result)) / scale;"
                     : "result = result / scale / scale;";
  return fold_by_program(op, steps, self, dim, keepdim, dtype, correction.value_or(1).toDouble());
}

// Each has a zero gradient where the norm is 0, as in torch.
std::string steps_of_norm(double ord, at::ScalarType dtype) {
  if (ord == 0) return "result = sum(float32(x != 0));";
  if (ord == 1) return "result = sum(abs(x));";
  if (std::isinf(ord)) return ord > 0 ? "result = amax(abs(x));" : "result = amin(abs(x));";
  if (ord == 2) {
    const std::string wide = dtype == at::kDouble ? std::string("largest = amax(abs(x));") +
                                                        kStepsToScale + "wide = x * scale;"
                             : dtype == at::kHalf ? "scale = 1; wide = x;"
                                                  : "scale = 1; wide = float64(x);";
    return wide +
           "squares = total(wide * wide); result = where(squares == 0, 0, sqrt(squares)) / scale;";
  }
  return std::string(ord > 0 ? "edge = amax(abs(x)); of_zero = 0;"
                             : "edge = amin(abs(x)); of_zero = inf;") +
         "unit = detach(where(edge == 0 or isinf(edge), 1, edge));"
         "powers = total(where(x == 0, of_zero, (abs(x) / unit) ** p));"
         "result = where(powers == 0, of_zero, where(powers == of_zero, 0, powers ** (1 / p))) * "
         "unit;";
}

Tensor vector_norm_compute(const Tensor& self, const at::Scalar& ord, OptionalDims dim,
                           bool keepdim, OptionalDType wanted) {
  const at::ScalarType dtype = float_dtype("vector_norm", self, wanted);
  TORCH_CHECK(at::promoteTypes(self.scalar_type(), dtype) == dtype,
              "thops::vector_norm(): dtype is ", dtype, ", but must hold the input's ",
              self.scalar_type());
  TORCH_CHECK(!ord.isComplex(), "thops::vector_norm(): ord is complex, but must be real");
  const double p = ord.toDouble();
  const c10::SymInt length = slice_length(self, reduced_dims("vector_norm", dim, self.dim()));
  TORCH_CHECK(!(p < 0 || std::isinf(p)) || TORCH_GUARD_OR_TRUE(length.sym_ne(0)),
              "thops::vector_norm(): the slices are empty, but the norm of ord ", p,
              " needs an element");
  return fold_by_program("vector_norm", steps_of_norm(p, dtype), self, dim, keepdim, dtype, p);
}

constexpr Operator<nansum_compute> kNanSum(
    "nansum(Tensor self, int[1]? dim=None, bool keepdim=False, *, ScalarType? dtype=None) -> "
    "Tensor");
constexpr Operator<nanmean_compute> kNanMean(
    "nanmean(Tensor self, int[1]? dim=None, bool keepdim=False, *, ScalarType? dtype=None) -> "
    "Tensor");
constexpr Operator<nanvar_compute<false>> kNanVar(
    "nanvar(Tensor self, int[1]? dim=None, *, Scalar? correction=None, bool keepdim=False) -> "
    "Tensor");
constexpr Operator<nanvar_compute<true>> kNanStd(
    "nanstd(Tensor self, int[1]? dim=None, *, Scalar? correction=None, bool keepdim=False) -> "
    "Tensor");
constexpr Operator<vector_norm_compute> kVectorNorm(
    "vector_norm(Tensor self, Scalar ord=2, int[1]? dim=None, bool keepdim=False, *, "
    "ScalarType? dtype=None) -> Tensor");

}  // namespace

TORCH_LIBRARY_FRAGMENT(thops, library) {
  kNanSum.define_composite(library);
  kNanMean.define_composite(library);
  kNanVar.define_composite(library);
  kNanStd.define_composite(library);
  kVectorNorm.define_composite(library);
}

}  // namespace ops

Tensor nansum(const Tensor& self, OptionalDims dim, bool keepdim, OptionalDType dtype) {
  return ops::kNanSum(self, dim, keepdim, dtype);
}

Tensor nanmean(const Tensor& self, OptionalDims dim, bool keepdim, OptionalDType dtype) {
  return ops::kNanMean(self, dim, keepdim, dtype);
}

Tensor nanvar(const Tensor& self, OptionalDims dim, const Correction& correction, bool keepdim) {
  return ops::kNanVar(self, dim, correction, keepdim);
}

Tensor nanstd(const Tensor& self, OptionalDims dim, const Correction& correction, bool keepdim) {
  return ops::kNanStd(self, dim, correction, keepdim);
}

Tensor vector_norm(const Tensor& self, const at::Scalar& ord, OptionalDims dim, bool keepdim,
                   OptionalDType dtype) {
  return ops::kVectorNorm(self, ord, dim, keepdim, dtype);
}

}  // namespace thops
