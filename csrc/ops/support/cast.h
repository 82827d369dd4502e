#pragma once

#include <ATen/core/Tensor.h>

namespace thops::ops {

inline bool is_half_type(at::ScalarType dtype) {
  return dtype == at::kHalf || dtype == at::kBFloat16;
}

// As Tensor::to, but float64 reaches a half type through float32, as it does in our kernels. torch
// 2.11 does that too, while newer releases round once. Widening takes the same way for the sake of
// its gradient.
inline at::Tensor cast(const at::Tensor& numbers, at::ScalarType dtype) {
  const at::ScalarType from = numbers.scalar_type();
  const bool passes_float = (from == at::kDouble && is_half_type(dtype)) ||
                            (is_half_type(from) && dtype == at::kDouble && numbers.requires_grad());
  return (passes_float ? numbers.to(at::kFloat) : numbers).to(dtype);
}

}  // namespace thops::ops
