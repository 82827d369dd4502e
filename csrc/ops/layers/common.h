#pragma once

#include "ops/fusion/slices.h"
#include "ops/support/checks.h"
#include "thops/layout.h"

namespace thops::ops {

// A program's result lies like its input, since a kernel that also transposed would be slower than
// the two together.
inline at::Tensor in_plain_order(const at::Tensor& result) {
  if (result.is_contiguous_or_false()) return result;
  at::DimVector order = all_dims(result.dim());
  return thops::permute(result, order);
}

}  // namespace thops::ops
