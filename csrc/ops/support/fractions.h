#pragma once

#include <ATen/core/Tensor.h>

#include "core/primitives/select.h"

// The arguments and results of quantiles.
namespace thops::ops {

Interpolation parse_interpolation(const char* op, std::string_view name);

// 1-D and float64.
at::Tensor fractions_of(const char* op, const at::Tensor& q);

// The results of a call, with the fractions' dim in front, and the problem that fills them.
class QuantileResults {
 public:
  // The fractions are `q`, from fractions_of(), if given; else `q_list`.
  QuantileResults(const char* op, const at::Tensor& input, c10::SymDimVector sizes,
                  const std::optional<at::Tensor>& q, at::ArrayRef<double> q_list,
                  std::string_view interpolation, bool with_positions);

  // Its input is left to the caller.
  SelectProblem problem() const;

  at::Tensor values;
  // What differentiation needs. These have no rows without positions.
  at::Tensor indices;
  at::Tensor next_indices;
  at::Tensor weights;
  at::Tensor slopes;

 private:
  at::Tensor fractions_;
  Quantiles quantiles_;
  bool with_positions_;
};

}  // namespace thops::ops
