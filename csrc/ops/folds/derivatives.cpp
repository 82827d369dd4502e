#include "ops/folds/derivatives.h"

#include <ATen/OpMathType.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/full_like.h>

#include "ops/support/reduction.h"
#include "thops/folds.h"
#include "thops/fusion.h"

namespace thops::ops {
namespace {

using at::Tensor;

// A fused program keeps its steps in registers, however wide they are, and has derivatives itself.
Tensor evaluate(const char* parameters, const char* expression, at::TensorList inputs,
                at::ScalarType dtype) {
  const auto cast = c10::getDtypeNames(dtype).first;
  return fused(c10::str(parameters, " -> ", cast, '(', expression, ')'), inputs)[0];
}

// The elements of the slices less their mean, times `unit`, are `elements - mean`.
struct Centred {
  Tensor elements;
  Tensor mean;
  Tensor unit;  // undefined for 1

  Centred(const FoldedDims& folded, const Tensors& saved) : elements(saved[0]) {
    const at::ScalarType dtype = elements.scalar_type();
    // A wider mean has the digits that the subtraction needs.
    mean = thops::mean(elements, folded.dims, /*keepdim=*/true,
                       at::isReducedFloatingType(dtype) ? at::kFloat : at::kDouble);
    if (dtype != at::kDouble) return;
    // Nothing is wider than float64, so its mean is corrected in a second pass.
    unit = evaluate("result",
                    "where(result > 2.0 ** 900, float64(2.0 ** -200),"
                    " where(0 < result and result < 2.0 ** -900, float64(2.0 ** 200), 1))",
                    folded.unfold(saved[1].detach()), dtype);
    elements = evaluate("x, mean, unit", "x * unit - mean * unit", {elements, mean, unit}, dtype);
    mean = thops::mean(elements, folded.dims, /*keepdim=*/true);
  }

  Tensor times(const Tensor& factors, at::ScalarType dtype) const {
    return evaluate("x, mean, factor", "(float64(x) - mean) * factor", {elements, mean, factors},
                    dtype);
  }
};

// On a GPU, torch would multiply by the reciprocal of a number.
Tensor divided(const Tensor& amounts, const at::Scalar& divisor) {
  return amounts / at::full_like(amounts, divisor);
}

Tensor per_degree_of_freedom(const FoldedDims& folded, const Tensor& amounts) {
  return divided(amounts.to(at::kDouble),
                 (c10::SymFloat(folded.length) - folded.correction).max(0.0));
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
  return divided(amounts.to(wide), folded.length).to(dtype);
}

Tensor weigh_variance(const FoldedDims& folded, const Tensor& amounts, const Tensors& saved,
                      at::ScalarType dtype) {
  const Centred centred(folded, saved);
  const Tensor factors = 2 * per_degree_of_freedom(folded, amounts);
  return centred.times(centred.unit.defined() ? factors / centred.unit : factors, dtype);
}

Tensor weigh_deviation(const FoldedDims& folded, const Tensor& amounts, const Tensors& saved,
                       at::ScalarType dtype) {
  const Centred centred(folded, saved);
  const Tensor deviation = wide_std(centred.elements, folded.dims, folded.correction, true);
  // As in torch, a constant slice has a zero gradient.
  return centred.times(
      per_degree_of_freedom(folded, amounts) / deviation.masked_fill(deviation == 0, INFINITY),
      dtype);
}

// The softmax comes from the input alone: the result has lost the digits that it would need.
Tensor weigh_logsumexp(const FoldedDims& folded, const Tensor& amounts, const Tensors& saved,
                       at::ScalarType dtype) {
  if (TORCH_GUARD_OR_FALSE(folded.length.sym_eq(0))) return saved[0] * amounts;
  const at::ScalarType wide = at::toOpMathType(dtype);
  const Tensor peak = amax(saved[0].detach(), folded.dims, /*keepdim=*/true).to(wide);
  const Tensor terms =
      evaluate("x, peak", "exp(x - where(peak == -inf, 0, peak))", {saved[0], peak}, wide);
  return evaluate("terms, total, peak, amounts", "terms * (amounts / where(isinf(peak), 1, total))",
                  {terms, thops::sum(terms, folded.dims, /*keepdim=*/true), peak, amounts}, dtype);
}

Tensor weigh_extremum(const FoldedDims& folded, const Tensor& amounts, const Tensors& saved,
                      at::ScalarType dtype) {
  const Tensor ties = evaluate("x, extremum", "x == extremum or isnan(x)",
                               {saved[0], folded.unfold(saved[1])}, at::kBool);
  return evaluate("ties, count, amounts", "where(ties, amounts / count, 0)",
                  {ties, thops::sum(ties, folded.dims, /*keepdim=*/true), amounts}, dtype);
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
                              needs_values,
                              backward,
                              tangent,
                              {at::IntArrayRef(folded.dims), folded.keepdim, folded.correction}});
}

}  // namespace thops::ops
