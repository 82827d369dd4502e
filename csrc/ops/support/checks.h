#pragma once

#include <ATen/core/Tensor.h>

#include "core/base/dtype.h"

// `op` is the operator's name, for the message.
namespace thops::ops {

// Empty unless `dtype` is one of the real dtypes.
std::optional<DType> kernel_dtype(at::ScalarType dtype);

at::ScalarType scalar_type_of(DType dtype);

// Raises NotImplementedError unless it is. The message starts with `subject`.
DType real_dtype(const char* op, at::ScalarType dtype, const char* subject);

inline DType real_dtype(const char* op, const at::Tensor& input) {
  return real_dtype(op, input.scalar_type(), "input has dtype");
}

// `dim` counted from the front; raises IndexError if out of range. A 0-dim tensor accepts 0 and -1.
int64_t wrap_dim(const char* op, int64_t dim, int64_t rank, const char* argument = "dim");

}  // namespace thops::ops
