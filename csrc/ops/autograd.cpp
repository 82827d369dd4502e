#include "ops/autograd.h"

#include <c10/core/GradMode.h>

namespace thops::ops {

bool wants_derivative(const at::Tensor& input) {
  return (input.requires_grad() && c10::GradMode::is_enabled()) ||
         input._fw_grad(/*level=*/0).defined();
}

at::Tensor gather_along(const at::Tensor& input, int64_t dim, const at::Tensor& indices,
                        bool keepdim) {
  if (keepdim || input.dim() == 0) return input.gather(dim, indices);
  return input.gather(dim, indices.unsqueeze(dim)).squeeze(dim);
}

}  // namespace thops::ops
