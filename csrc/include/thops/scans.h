#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <optional>
#include <tuple>

#include "thops/api.h"

namespace thops {

// A result's bits depend only on the elements up to it. `reverse` starts from the last element, and
// `exclusive` leaves each result's own out.
THOPS_API at::Tensor cumsum(const at::Tensor& self, int64_t dim,
                            std::optional<at::ScalarType> dtype = std::nullopt,
                            bool reverse = false, bool exclusive = false);
THOPS_API at::Tensor cumprod(const at::Tensor& self, int64_t dim,
                             std::optional<at::ScalarType> dtype = std::nullopt,
                             bool reverse = false, bool exclusive = false);

// Values and indices. As in ATen, a NaN beats any number, and the later of equal elements wins.
THOPS_API std::tuple<at::Tensor, at::Tensor> cummax(const at::Tensor& self, int64_t dim);
THOPS_API std::tuple<at::Tensor, at::Tensor> cummin(const at::Tensor& self, int64_t dim);

}  // namespace thops
