#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <string_view>

#include "thops/api.h"

// These take the arguments of their namesakes in torch.nn.functional, and give contiguous results.
// Half types are computed in float32.
namespace thops {

// As at::matmul, for floats. Each result is a sum of fused multiply-adds, in an order that depends
// only on the position along the inner dim.
THOPS_API at::Tensor matmul(const at::Tensor& self, const at::Tensor& other);

// The input is cast to `dtype` first, without a copy.
THOPS_API at::Tensor softmax(const at::Tensor& self, at::IntArrayRef dim = -1,
                             std::optional<at::ScalarType> dtype = std::nullopt);
THOPS_API at::Tensor log_softmax(const at::Tensor& self, at::IntArrayRef dim = -1,
                                 std::optional<at::ScalarType> dtype = std::nullopt);

// The weight and the bias may have any floating-point dtype. The result has the input's.
THOPS_API at::Tensor layer_norm(const at::Tensor& input, at::IntArrayRef normalized_shape,
                                const std::optional<at::Tensor>& weight = std::nullopt,
                                const std::optional<at::Tensor>& bias = std::nullopt,
                                double eps = 1e-5);
THOPS_API at::Tensor rms_norm(const at::Tensor& input, at::IntArrayRef normalized_shape,
                              const std::optional<at::Tensor>& weight = std::nullopt,
                              std::optional<double> eps = std::nullopt);

// `target` has classes, or probabilities in the input's shape. `reduction` is "mean", "sum" or
// "none".
THOPS_API at::Tensor cross_entropy(const at::Tensor& self, const at::Tensor& target,
                                   const std::optional<at::Tensor>& weight = std::nullopt,
                                   std::string_view reduction = "mean", int64_t ignore_index = -100,
                                   double label_smoothing = 0);

}  // namespace thops
