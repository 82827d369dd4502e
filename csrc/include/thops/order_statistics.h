#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <tuple>

#include "thops/api.h"

// In all of these, -0 equals +0 and NaN is the largest value. An index is the first position that
// holds the returned value, and the gradient goes there.
namespace thops {

// The most frequent value along `dim` (the smallest of equally frequent ones) and its index.
THOPS_API std::tuple<at::Tensor, at::Tensor> mode(const at::Tensor& self, int64_t dim = -1,
                                                  bool keepdim = false);

// As mode, and how often the value occurs. With `ignore_nan`, a slice of nothing but NaN gives its
// first element and a count of 0.
THOPS_API std::tuple<at::Tensor, at::Tensor, at::Tensor> mode_counts(const at::Tensor& self,
                                                                     int64_t dim = -1,
                                                                     bool keepdim = false,
                                                                     bool ignore_nan = false);

}  // namespace thops
