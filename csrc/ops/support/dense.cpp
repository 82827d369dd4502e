#include "ops/support/dense.h"

#include <numeric>

#include "ops/layout/permute.h"
#include "ops/support/device.h"

namespace thops::ops {

at::Tensor dense(const at::Tensor& tensor) {
  if (tensor.is_contiguous()) return tensor;
  at::Tensor copy = empty_on_device_of(tensor, tensor.sym_sizes(), tensor.scalar_type());
  at::DimVector dims(tensor.dim());
  std::iota(dims.begin(), dims.end(), 0);
  copy_permuted(tensor, dims, copy);
  return copy;
}

}  // namespace thops::ops
