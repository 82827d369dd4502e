#pragma once

#include <ATen/core/Tensor.h>

#include "ops/support/derivatives.h"

// A fold's result has one partial derivative per element of its slice.
namespace thops::ops {

// What the derivatives of a fold need to know of its call.
struct FoldedDims {
  at::DimVector dims;
  bool keepdim;
  c10::SymDimVector input_sizes;
  c10::SymInt length;
  double correction;  // of a variance

  FoldedDims(const at::Tensor& input, at::OptionalIntArrayRef dim, bool keepdim,
             double correction = 0);

  // A result, shaped to broadcast against the input.
  at::Tensor unfold(at::Tensor result) const;
};

// Multiplies `amounts` by the partial derivatives. It rounds once, to `dtype`, so that neither the
// range nor the precision of a half type limits a step before. `saved` is the input, and for an
// extremum also the result.
using Weigh = at::Tensor(const FoldedDims& folded, const at::Tensor& amounts, const Tensors& saved,
                         at::ScalarType dtype);

// The first two need nothing saved.
Weigh weigh_sum;
Weigh weigh_mean;
Weigh weigh_variance;
Weigh weigh_deviation;
Weigh weigh_logsumexp;
Weigh weigh_extremum;  // shares the amount between the elements that tie

void attach_fold_derivatives(const at::Tensor& result, const char* name, const at::Tensor& input,
                             const FoldedDims& folded, Weigh* weigh);

}  // namespace thops::ops
