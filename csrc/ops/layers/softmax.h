#pragma once

#include <ATen/core/Tensor.h>

namespace thops::ops {

// Of the input of softmax or log_softmax, which has that dtype.
at::Tensor softmax_gradient(bool is_log, const at::Tensor& grad, const at::Tensor& result,
                            at::IntArrayRef dim, at::ScalarType dtype);

}  // namespace thops::ops
