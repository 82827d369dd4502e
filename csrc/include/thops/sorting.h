#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <optional>
#include <tuple>

#include "thops/api.h"

// -0 equals +0, and all NaNs are equal and largest.
namespace thops {

// Values and indices. Equal elements stay in their order.
THOPS_API std::tuple<at::Tensor, at::Tensor> sort(const at::Tensor& self, int64_t dim = -1,
                                                  bool descending = false);
THOPS_API at::Tensor argsort(const at::Tensor& self, int64_t dim = -1, bool descending = false);

// The distinct elements, or slices along `dim`, in ascending order; each element's place among
// them; their counts; and their first positions. The last three are empty unless asked for. With a
// `size`, there are that many and the call does not synchronise: the last one repeats with a count
// of 0, or the largest are left out.
THOPS_API std::tuple<at::Tensor, at::Tensor, at::Tensor, at::Tensor> unique(
    const at::Tensor& self, bool sorted = true, bool return_inverse = false,
    bool return_counts = false, std::optional<int64_t> dim = std::nullopt,
    bool return_index = false, std::optional<int64_t> size = std::nullopt);

}  // namespace thops
