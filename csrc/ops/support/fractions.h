#pragma once

#include <ATen/core/Tensor.h>

#include "core/primitives/select.h"

// The arguments of quantiles.
namespace thops::ops {

Interpolation parse_interpolation(const char* op, std::string_view name);

// 1-D and float64.
at::Tensor fractions_of(const char* op, const at::Tensor& q);

// Those of `on_device` if it is defined. On a GPU they are not checked: that would wait for it. The
// kernels give NaN for a bad one.
Quantiles checked_fractions(const char* op, const at::Tensor& on_device,
                            at::ArrayRef<double> on_host);

}  // namespace thops::ops
