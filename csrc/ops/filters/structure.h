#pragma once

#include "ops/filters/choice.h"

namespace thops::ops {

// The extremum of each window's elements plus `heights`, which has the window's shape. Both tensors
// are float32, or both float64.
at::Tensor structured_extremum(const at::Tensor& input, const at::Tensor& heights,
                               const WindowSpec& spec, const OptionalTensor& footprint,
                               bool is_minimum, bool ignore_nan);

}  // namespace thops::ops
