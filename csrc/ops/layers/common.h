#pragma once

#include <numeric>

#include "ops/fusion/slices.h"
#include "ops/support/checks.h"
#include "thops/layout.h"

namespace thops::ops {

inline void check_floats(const char* op, const char* name, at::ScalarType dtype) {
  const std::string subject = std::string(name) + " has dtype";
  TORCH_CHECK_NOT_IMPLEMENTED(is_floating(real_dtype(op, dtype, subject.c_str())), "thops::", op,
                              "(): ", subject, " ", dtype, ", but must have a floating-point one");
}

inline void check_beside(const char* op, const char* name, const at::Tensor& tensor,
                         const at::Tensor& input) {
  TORCH_CHECK(tensor.device() == input.device(), "thops::", op, "(): ", name, " is on ",
              tensor.device(), ", but must be on ", input.device(), " like the input");
}

// A program's result lies like its input, since a kernel that also transposed would be slower than
// the two together.
inline at::Tensor in_plain_order(const at::Tensor& result) {
  if (result.is_contiguous_or_false()) return result;
  at::DimVector order(result.dim());
  std::iota(order.begin(), order.end(), 0);
  return thops::permute(result, order);
}

}  // namespace thops::ops
