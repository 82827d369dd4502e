#pragma once

#include "core/base/dtype.h"
#include "core/base/float_formats.h"

namespace thops {

// Calls `body` with a value of the floating-point `dtype`, and one of the type that it is computed
// in.
template <class Body>
void with_float_types(DType dtype, Body body) {
  if (dtype == DType::Float16) return body(Float16{}, float{});
  if (dtype == DType::BFloat16) return body(BFloat16{}, float{});
  if (dtype == DType::Float32) return body(float{}, float{});
  body(double{}, double{});
}

}  // namespace thops
