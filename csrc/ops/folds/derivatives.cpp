#include "ops/folds/derivatives.h"

#include <ATen/OpMathType.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/full_like.h>

#include "ops/folds/steps.h"
#include "ops/fusion/slices.h"
#include "ops/support/cast.h"
#include "ops/support/reduction.h"
#include "thops/folds.h"

namespace thops::ops {
namespace {

using at::Tensor;

// `steps` define `weighed` from x, amounts and `more`. A fused program reads x once, keeps its
// steps in registers however wide they are, and has derivatives itself.
Tensor weigh_by_program(const FoldedDims& folded, const std::string& steps, const Tensor& x,
                        const Tensor& amounts, const FusedArgument& more, at::ScalarType dtype) {
  const DimSet dims = SliceDims::of("fold", folded.dims, x.dim()).from_last;
  return call_slices("x, amounts, more -> " + steps + name_in_programs(dtype) + "(weighed)",
                     {{x}, {amounts}, more}, {x.sym_sizes(), dims})[0];
}

// They define d, which is `scale` times the distance from a center, and `centred` from the mean.
std::string steps_to_center(const Tensor& x) {
  const std::string distances = x.scalar_type() == at::kDouble
                                    ? std::string("largest = amax(abs(x));") + kStepsToScale +
                                          "d = x * scale - detach(mean(x)) * scale;"
                                    : "scale = 1; d = float64(x) - float64(detach(take(x, 0)));";
  return distances + "count = float64(length(x)); offset = sum(d); centred = d - offset / count;" +
         "freedom = clamp_min(count - more, 0); each = float64(amounts) / freedom;";
}

// On a GPU, torch would multiply by the reciprocal of a number.
Tensor divided(const Tensor& amounts, const at::Scalar& divisor) {
  return amounts / at::full_like(amounts, divisor);
}

}  // namespace

FoldedDims::FoldedDims(const Tensor& input, at::OptionalIntArrayRef dim, bool keepdim,
                       double correction)
    : keepdim(keepdim),
      input_sizes(input.sym_sizes().begin(), input.sym_sizes().end()),
      correction(correction) {
  const DimSet set = reduced_dims("fold", dim, input.dim());
  dims = dim_list(set);
  length = slice_length(input, set);
}

Tensor FoldedDims::unfold(Tensor result) const {
  for (const int64_t dim : dims) result = keepdim ? result : result.unsqueeze(dim);
  return result;
}

Tensor weigh_sum(const FoldedDims&, const Tensor& amounts, const Tensors&, at::ScalarType) {
  return amounts;
}

Tensor weigh_mean(const FoldedDims& folded, const Tensor& amounts, const Tensors&,
                  at::ScalarType dtype) {
  const at::ScalarType wide = at::toOpMathType(at::promoteTypes(amounts.scalar_type(), dtype));
  return cast(divided(amounts.to(wide), folded.length), dtype);
}

Tensor weigh_variance(const FoldedDims& folded, const Tensor& amounts, const Tensors& saved,
                      at::ScalarType dtype) {
  const char* last = saved[0].scalar_type() == at::kDouble ? " * reciprocal(scale);" : ";";
  return weigh_by_program(folded,
                          steps_to_center(saved[0]) + "weighed = centred * (2 * each)" + last,
                          saved[0], amounts, {{}, folded.correction}, dtype);
}

// As in torch, a constant slice has a zero gradient.
Tensor weigh_deviation(const FoldedDims& folded, const Tensor& amounts, const Tensors& saved,
                       at::ScalarType dtype) {
  return weigh_by_program(
      folded,
      steps_to_center(saved[0]) + "variance = (sum(d * d) - offset * (offset / count)) / freedom;" +
          "weighed = centred * (each / where(variance <= 0, inf, sqrt(variance)));",
      saved[0], amounts, {{}, folded.correction}, dtype);
}

// The softmax comes from the input alone: the result has lost the digits that it would need.
Tensor weigh_logsumexp(const FoldedDims& folded, const Tensor& amounts, const Tensors& saved,
                       at::ScalarType dtype) {
  const std::string wide = name_in_programs(at::toOpMathType(dtype));
  return weigh_by_program(folded,
                          "x = " + wide + "(x); peak = detach(amax(x));" +
                              "terms = exp(x - where(peak == -inf, 0, peak));" +
                              "weighed = terms * (amounts / where(isinf(peak), 1, sum(terms)));",
                          saved[0], amounts, {}, dtype);
}

Tensor weigh_extremum(const FoldedDims& folded, const Tensor& amounts, const Tensors& saved,
                      at::ScalarType dtype) {
  return weigh_by_program(folded,
                          "ties = x == more or isnan(x); count = total(float32(ties));"
                          "weighed = where(ties, amounts / count, 0);",
                          saved[0], amounts, {folded.unfold(saved[1])}, dtype);
}

void attach_fold_derivatives(const Tensor& result, const char* name, const Tensor& input,
                             const FoldedDims& folded, Weigh* weigh) {
  const auto backward = [folded, weigh, dtype = input.scalar_type()](
                            const Tensor& grad, const Tensors& saved, const std::vector<bool>&) {
    return Tensors{
        weigh(folded, folded.unfold(grad), saved, dtype).expand_symint(folded.input_sizes)};
  };
  const auto tangent = [&](const Tensors& tangents, const Tensors& saved) {
    const at::ScalarType wide = at::toOpMathType(result.scalar_type());
    return thops::sum(weigh(folded, tangents[0], saved, wide), folded.dims, folded.keepdim, wide)
        .to(result.scalar_type());
  };
  const bool needs_values = weigh != weigh_sum && weigh != weigh_mean;
  attach_derivatives(result, {name,
                              {input},
                              needs_values ? Tensors{input} : Tensors{},
                              weigh == weigh_extremum,
                              backward,
                              tangent,
                              {at::IntArrayRef(folded.dims), folded.keepdim, folded.correction}});
}

}  // namespace thops::ops
