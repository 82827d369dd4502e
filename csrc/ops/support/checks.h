#pragma once

#include <ATen/core/Tensor.h>

#include "core/base/dtype.h"

// `op` is the operator's name, for the message.
namespace thops::ops {

using OptionalTensor = std::optional<at::Tensor>;

// Some of torch's callers pass an undefined tensor for an absent one.
inline bool is_given(const OptionalTensor& tensor) {
  return tensor && tensor->defined();
}

// The dims of a tensor of that rank, in order.
at::DimVector all_dims(int64_t rank);

// Empty unless `dtype` is one of the real dtypes.
std::optional<DType> kernel_dtype(at::ScalarType dtype);

at::ScalarType scalar_type_of(DType dtype);

// Raises NotImplementedError unless it is. The message starts with `subject`.
DType real_dtype(const char* op, at::ScalarType dtype, const char* subject);

inline DType real_dtype(const char* op, const at::Tensor& input) {
  return real_dtype(op, input.scalar_type(), "input has dtype");
}

// Raises NotImplementedError unless the argument `name` has a floating-point dtype.
void check_floats(const char* op, const char* name, at::ScalarType dtype);

// Raises an error unless the argument `name` is on the input's device.
void check_beside(const char* op, const char* name, const at::Tensor& tensor,
                  const at::Tensor& input);

// Of an image, a window or a footprint.
void check_ndim(const char* op, int64_t ndim);

// `dim` counted from the front; raises IndexError if out of range. A 0-dim tensor accepts 0 and -1.
int64_t wrap_dim(const char* op, int64_t dim, int64_t rank, const char* argument = "dim");

}  // namespace thops::ops
