#pragma once

#include <ATen/core/Tensor.h>

namespace thops::ops {

// The values, then what their derivatives need: the indices of the two elements that each lies
// between, the weight of the second, and that weight's slope. All are laid out by q, then by slice;
// the last four have no rows unless `with_positions`.
using QuantileParts = std::tuple<at::Tensor, at::Tensor, at::Tensor, at::Tensor, at::Tensor>;

// Records fresh quantiles of `self` along `dim` in the autograd graph. `q` may be undefined. The
// values of `self` are read only if `q` has a derivative.
void attach_quantiles(const QuantileParts& parts, const at::Tensor& self, const at::Tensor& q,
                      int64_t dim);

}  // namespace thops::ops
