#pragma once

#include <ATen/core/Tensor.h>

#include "core/strides/overlap.h"

namespace thops::ops {

inline Footprint footprint_of(const at::Tensor& tensor) {
  return {tensor.const_data_ptr(),
          {tensor.sizes(), tensor.strides()},
          static_cast<int>(tensor.element_size())};
}

}  // namespace thops::ops
