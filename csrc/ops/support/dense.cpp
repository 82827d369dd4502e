#include "ops/support/dense.h"

#include "ops/layout/permute.h"
#include "ops/support/checks.h"
#include "ops/support/device.h"

namespace thops::ops {

at::Tensor dense(const at::Tensor& tensor) {
  if (tensor.is_contiguous()) return tensor;
  at::Tensor copy = empty_on_device_of(tensor, tensor.sym_sizes(), tensor.scalar_type());
  at::DimVector dims = all_dims(tensor.dim());
  copy_permuted(tensor, dims, copy);
  return copy;
}

}  // namespace thops::ops
