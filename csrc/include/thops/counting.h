#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <optional>
#include <tuple>

#include "thops/api.h"

// Counts are int64. Sums of weights are the same in any order, and so on any device.
namespace thops {

// With a `size`, there are that many bins, elements in none are left out, and the call does not
// synchronise.
THOPS_API at::Tensor bincount(const at::Tensor& self,
                              const std::optional<at::Tensor>& weights = std::nullopt,
                              int64_t minlength = 0, std::optional<int64_t> size = std::nullopt);

// Totals and edges, as NumPy's. With `dim`, each slice has its own totals along a new last dim, and
// without a `range` its own edges too.
THOPS_API std::tuple<at::Tensor, at::Tensor> histogram(
    const at::Tensor& self, int64_t bins = 100,
    std::optional<at::ArrayRef<double>> range = std::nullopt,
    at::OptionalIntArrayRef dim = std::nullopt,
    const std::optional<at::Tensor>& weight = std::nullopt);
THOPS_API std::tuple<at::Tensor, at::Tensor> histogram(
    const at::Tensor& self, const at::Tensor& edges, at::OptionalIntArrayRef dim = std::nullopt,
    const std::optional<at::Tensor>& weight = std::nullopt);

}  // namespace thops
