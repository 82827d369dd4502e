#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>

#include "thops/api.h"

// Unlike their ATen namesakes, these return a new contiguous tensor and never a view. They take
// every dtype, and copy bits.
namespace thops {

THOPS_API at::Tensor transpose(const at::Tensor& self, int64_t dim0, int64_t dim1);
THOPS_API at::Tensor permute(const at::Tensor& self, at::IntArrayRef dims);

// These write into `out`, which may have any strides but must not overlap the input. One of another
// shape is resized.
THOPS_API const at::Tensor& transpose_out(const at::Tensor& out, const at::Tensor& self,
                                          int64_t dim0, int64_t dim1);
THOPS_API const at::Tensor& permute_out(const at::Tensor& out, const at::Tensor& self,
                                        at::IntArrayRef dims);

}  // namespace thops
