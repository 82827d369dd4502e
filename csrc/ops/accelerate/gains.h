#pragma once

#include <ATen/core/Tensor.h>

// Where our kernels beat ATen's, for slices of `length` elements of a tensor that they take.
namespace thops::ops {

int64_t largest_faster_k(const at::Tensor& self, int64_t length, bool sorted);

}  // namespace thops::ops
