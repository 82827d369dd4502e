#include "ops/support/vmap.h"

#include <ATen/functorch/PlumbingHelper.h>

#include "ops/support/checks.h"

namespace thops::ops {

int64_t current_vmap_level() {
  const auto layer = at::functorch::maybeCurrentDynamicLayer();
  TORCH_CHECK(layer.has_value(), "thops got a batched tensor that escaped from its vmap");
  return layer->layerId();
}

VmapInput::VmapInput(const at::Tensor& input) : level_(current_vmap_level()) {
  const auto [value, batch_dim] = at::functorch::unwrapTensorAtLevel(input, level_);
  is_batched_ = batch_dim.has_value();
  physical_ = is_batched_ ? value.movedim(*batch_dim, 0) : value;
}

at::Tensor VmapInput::wrap(const at::Tensor& result, int64_t batch_dim) const {
  return at::functorch::makeBatched(result, batch_dim, level_);
}

int64_t physical_dim(const char* op, const at::Tensor& logical, int64_t dim) {
  return wrap_dim(op, dim, logical.dim()) + 1;
}

}  // namespace thops::ops
