#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <optional>
#include <tuple>

#include "thops/api.h"

// These take the arguments of their ATen namesakes. No `dim`, or an empty list, means all dims.
namespace thops {

// A slice's result has the same bits on every device, whatever the layout, batch or thread count.
THOPS_API at::Tensor sum(const at::Tensor& self, at::OptionalIntArrayRef dim = std::nullopt,
                         bool keepdim = false, std::optional<at::ScalarType> dtype = std::nullopt);
THOPS_API at::Tensor mean(const at::Tensor& self, at::OptionalIntArrayRef dim = std::nullopt,
                          bool keepdim = false, std::optional<at::ScalarType> dtype = std::nullopt);
THOPS_API at::Tensor var(const at::Tensor& self, at::OptionalIntArrayRef dim = std::nullopt,
                         const std::optional<at::Scalar>& correction = std::nullopt,
                         bool keepdim = false);
// Inside namespace thops, `std::` still names the standard library.
THOPS_API at::Tensor std(const at::Tensor& self, at::OptionalIntArrayRef dim = std::nullopt,
                         const std::optional<at::Scalar>& correction = std::nullopt,
                         bool keepdim = false);

// These skip NaN. Where there is none, they have the bits of the four above.
THOPS_API at::Tensor nansum(const at::Tensor& self, at::OptionalIntArrayRef dim = std::nullopt,
                            bool keepdim = false,
                            std::optional<at::ScalarType> dtype = std::nullopt);
THOPS_API at::Tensor nanmean(const at::Tensor& self, at::OptionalIntArrayRef dim = std::nullopt,
                             bool keepdim = false,
                             std::optional<at::ScalarType> dtype = std::nullopt);
THOPS_API at::Tensor nanvar(const at::Tensor& self, at::OptionalIntArrayRef dim = std::nullopt,
                            const std::optional<at::Scalar>& correction = std::nullopt,
                            bool keepdim = false);
THOPS_API at::Tensor nanstd(const at::Tensor& self, at::OptionalIntArrayRef dim = std::nullopt,
                            const std::optional<at::Scalar>& correction = std::nullopt,
                            bool keepdim = false);

// As linalg_vector_norm. It is finite wherever the norm is, even if the powers would not be.
THOPS_API at::Tensor vector_norm(const at::Tensor& self, const at::Scalar& ord = 2,
                                 at::OptionalIntArrayRef dim = std::nullopt, bool keepdim = false,
                                 std::optional<at::ScalarType> dtype = std::nullopt);

// A slice of -inf has a zero gradient.
THOPS_API at::Tensor logsumexp(const at::Tensor& self, at::IntArrayRef dim, bool keepdim = false);

// The first extreme element, or the first NaN if there is one. The gradient goes there.
THOPS_API at::Tensor min(const at::Tensor& self);
THOPS_API at::Tensor max(const at::Tensor& self);
THOPS_API std::tuple<at::Tensor, at::Tensor> min(const at::Tensor& self, int64_t dim,
                                                 bool keepdim = false);
THOPS_API std::tuple<at::Tensor, at::Tensor> max(const at::Tensor& self, int64_t dim,
                                                 bool keepdim = false);
THOPS_API at::Tensor argmin(const at::Tensor& self, std::optional<int64_t> dim = std::nullopt,
                            bool keepdim = false);
THOPS_API at::Tensor argmax(const at::Tensor& self, std::optional<int64_t> dim = std::nullopt,
                            bool keepdim = false);

// Through several dims, whose index counts through them flattened in ascending order. The templates
// leave an int or `{}` to the overloads above.
THOPS_API std::tuple<at::Tensor, at::Tensor> min(const at::Tensor& self, at::IntArrayRef dim,
                                                 bool keepdim = false);
THOPS_API std::tuple<at::Tensor, at::Tensor> max(const at::Tensor& self, at::IntArrayRef dim,
                                                 bool keepdim = false);
template <class = void>
THOPS_API at::Tensor argmin(const at::Tensor& self, at::IntArrayRef dim, bool keepdim = false);
template <class = void>
THOPS_API at::Tensor argmax(const at::Tensor& self, at::IntArrayRef dim, bool keepdim = false);

// The values alone. As in ATen, elements that tie share the gradient.
THOPS_API at::Tensor amin(const at::Tensor& self, at::IntArrayRef dim = {}, bool keepdim = false);
THOPS_API at::Tensor amax(const at::Tensor& self, at::IntArrayRef dim = {}, bool keepdim = false);

}  // namespace thops
