#pragma once

#include <ATen/core/Tensor.h>

namespace thops::ops {

// The work of permute, with no checks and no dispatch. `out` has the permuted shape.
void copy_permuted(const at::Tensor& self, at::IntArrayRef dims, const at::Tensor& out);

}  // namespace thops::ops
