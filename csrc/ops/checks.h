#pragma once

#include <ATen/core/Tensor.h>

#include "core/dtype.h"

// `op` is the operator's name, for the message.
namespace thops::ops {

// Raises NotImplementedError unless the tensor has one of the real dtypes.
DType real_dtype(const char* op, const at::Tensor& input);

// `dim` counted from the front; raises IndexError if out of range. A 0-dim tensor accepts 0 and -1.
int64_t wrap_dim(const char* op, int64_t dim, int64_t rank, const char* argument = "dim");

}  // namespace thops::ops
