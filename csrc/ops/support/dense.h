#pragma once

#include <ATen/core/Tensor.h>

namespace thops::ops {

// `tensor` itself if it is contiguous, and else a copy by our own transposition. It has no
// derivative.
at::Tensor dense(const at::Tensor& tensor);

}  // namespace thops::ops
