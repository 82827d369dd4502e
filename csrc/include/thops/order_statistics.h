#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <optional>
#include <string_view>
#include <tuple>
#include <vector>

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

// The lower middle element. median gives the first NaN if there is one; nanmedian skips them.
THOPS_API at::Tensor median(const at::Tensor& self);
THOPS_API at::Tensor nanmedian(const at::Tensor& self);
THOPS_API std::tuple<at::Tensor, at::Tensor> median(const at::Tensor& self, int64_t dim,
                                                    bool keepdim = false);
THOPS_API std::tuple<at::Tensor, at::Tensor> nanmedian(const at::Tensor& self, int64_t dim,
                                                       bool keepdim = false);

// The k-th smallest element, counting from 1.
THOPS_API std::tuple<at::Tensor, at::Tensor> kthvalue(const at::Tensor& self, int64_t k,
                                                      int64_t dim = -1, bool keepdim = false);

// The first k of a stable sort, in that order even if `sorted` is false.
THOPS_API std::tuple<at::Tensor, at::Tensor> topk(const at::Tensor& self, int64_t k,
                                                  int64_t dim = -1, bool largest = true,
                                                  bool sorted = true);

// Several q add a first dim to the result. Integers give float64. `interpolation` is linear, lower,
// higher, midpoint or nearest.
THOPS_API at::Tensor quantile(const at::Tensor& self, double q,
                              std::optional<int64_t> dim = std::nullopt, bool keepdim = false,
                              std::string_view interpolation = "linear");
THOPS_API at::Tensor quantile(const at::Tensor& self, at::ArrayRef<double> q,
                              std::optional<int64_t> dim = std::nullopt, bool keepdim = false,
                              std::string_view interpolation = "linear");
THOPS_API at::Tensor quantile(const at::Tensor& self, const at::Tensor& q,
                              std::optional<int64_t> dim = std::nullopt, bool keepdim = false,
                              std::string_view interpolation = "linear");
THOPS_API at::Tensor nanquantile(const at::Tensor& self, double q,
                                 std::optional<int64_t> dim = std::nullopt, bool keepdim = false,
                                 std::string_view interpolation = "linear");
THOPS_API at::Tensor nanquantile(const at::Tensor& self, at::ArrayRef<double> q,
                                 std::optional<int64_t> dim = std::nullopt, bool keepdim = false,
                                 std::string_view interpolation = "linear");
THOPS_API at::Tensor nanquantile(const at::Tensor& self, const at::Tensor& q,
                                 std::optional<int64_t> dim = std::nullopt, bool keepdim = false,
                                 std::string_view interpolation = "linear");

// The same through several dims, or all if there are none. An index counts through them flattened
// in ascending order, and topk puts its k in place of the first. The templates leave an int or `{}`
// to the overloads above.
THOPS_API std::tuple<at::Tensor, at::Tensor> mode(const at::Tensor& self, at::IntArrayRef dim,
                                                  bool keepdim = false);
THOPS_API std::tuple<at::Tensor, at::Tensor, at::Tensor> mode_counts(const at::Tensor& self,
                                                                     at::IntArrayRef dim,
                                                                     bool keepdim = false,
                                                                     bool ignore_nan = false);
THOPS_API std::tuple<at::Tensor, at::Tensor> median(const at::Tensor& self, at::IntArrayRef dim,
                                                    bool keepdim = false);
THOPS_API std::tuple<at::Tensor, at::Tensor> nanmedian(const at::Tensor& self, at::IntArrayRef dim,
                                                       bool keepdim = false);
THOPS_API std::tuple<at::Tensor, at::Tensor> kthvalue(const at::Tensor& self, int64_t k,
                                                      at::IntArrayRef dim, bool keepdim = false);
THOPS_API std::tuple<at::Tensor, at::Tensor> topk(const at::Tensor& self, int64_t k,
                                                  at::IntArrayRef dim, bool largest = true,
                                                  bool sorted = true);
template <class = void>
THOPS_API at::Tensor quantile(const at::Tensor& self, double q, at::IntArrayRef dim,
                              bool keepdim = false, std::string_view interpolation = "linear");
template <class = void>
THOPS_API at::Tensor quantile(const at::Tensor& self, at::ArrayRef<double> q, at::IntArrayRef dim,
                              bool keepdim = false, std::string_view interpolation = "linear");
template <class = void>
THOPS_API at::Tensor quantile(const at::Tensor& self, const at::Tensor& q, at::IntArrayRef dim,
                              bool keepdim = false, std::string_view interpolation = "linear");
template <class = void>
THOPS_API at::Tensor nanquantile(const at::Tensor& self, double q, at::IntArrayRef dim,
                                 bool keepdim = false, std::string_view interpolation = "linear");
template <class = void>
THOPS_API at::Tensor nanquantile(const at::Tensor& self, at::ArrayRef<double> q,
                                 at::IntArrayRef dim, bool keepdim = false,
                                 std::string_view interpolation = "linear");
template <class = void>
THOPS_API at::Tensor nanquantile(const at::Tensor& self, const at::Tensor& q, at::IntArrayRef dim,
                                 bool keepdim = false, std::string_view interpolation = "linear");

// With `magnitude`, as if given self.abs(), which is not made.
THOPS_API std::tuple<at::Tensor, at::Tensor> median(const at::Tensor& self, at::IntArrayRef dim,
                                                    bool keepdim, bool magnitude);
THOPS_API std::tuple<at::Tensor, at::Tensor> nanmedian(const at::Tensor& self, at::IntArrayRef dim,
                                                       bool keepdim, bool magnitude);
THOPS_API std::tuple<at::Tensor, at::Tensor> kthvalue(const at::Tensor& self, int64_t k,
                                                      at::IntArrayRef dim, bool keepdim,
                                                      bool magnitude);
THOPS_API std::tuple<at::Tensor, at::Tensor> topk(const at::Tensor& self, int64_t k,
                                                  at::IntArrayRef dim, bool largest, bool sorted,
                                                  bool magnitude);
THOPS_API at::Tensor quantile(const at::Tensor& self, double q, at::IntArrayRef dim, bool keepdim,
                              std::string_view interpolation, bool magnitude);
THOPS_API at::Tensor quantile(const at::Tensor& self, at::ArrayRef<double> q, at::IntArrayRef dim,
                              bool keepdim, std::string_view interpolation, bool magnitude);
THOPS_API at::Tensor quantile(const at::Tensor& self, const at::Tensor& q, at::IntArrayRef dim,
                              bool keepdim, std::string_view interpolation, bool magnitude);
THOPS_API at::Tensor nanquantile(const at::Tensor& self, double q, at::IntArrayRef dim,
                                 bool keepdim, std::string_view interpolation, bool magnitude);
THOPS_API at::Tensor nanquantile(const at::Tensor& self, at::ArrayRef<double> q,
                                 at::IntArrayRef dim, bool keepdim, std::string_view interpolation,
                                 bool magnitude);
THOPS_API at::Tensor nanquantile(const at::Tensor& self, const at::Tensor& q, at::IntArrayRef dim,
                                 bool keepdim, std::string_view interpolation, bool magnitude);

// As if given the tensors flattened and joined. Contiguous ones of the common dtype are read in
// place.
THOPS_API at::Tensor median(const std::vector<at::Tensor>& tensors, bool magnitude = false);
THOPS_API at::Tensor nanmedian(const std::vector<at::Tensor>& tensors, bool magnitude = false);
THOPS_API std::tuple<at::Tensor, at::Tensor> kthvalue(const std::vector<at::Tensor>& tensors,
                                                      int64_t k, bool magnitude = false);
THOPS_API std::tuple<at::Tensor, at::Tensor> topk(const std::vector<at::Tensor>& tensors, int64_t k,
                                                  bool largest = true, bool sorted = true,
                                                  bool magnitude = false);
THOPS_API at::Tensor quantile(const std::vector<at::Tensor>& tensors, double q,
                              std::string_view interpolation = "linear", bool magnitude = false);
THOPS_API at::Tensor quantile(const std::vector<at::Tensor>& tensors, at::ArrayRef<double> q,
                              std::string_view interpolation = "linear", bool magnitude = false);
THOPS_API at::Tensor quantile(const std::vector<at::Tensor>& tensors, const at::Tensor& q,
                              std::string_view interpolation = "linear", bool magnitude = false);
THOPS_API at::Tensor nanquantile(const std::vector<at::Tensor>& tensors, double q,
                                 std::string_view interpolation = "linear", bool magnitude = false);
THOPS_API at::Tensor nanquantile(const std::vector<at::Tensor>& tensors, at::ArrayRef<double> q,
                                 std::string_view interpolation = "linear", bool magnitude = false);
THOPS_API at::Tensor nanquantile(const std::vector<at::Tensor>& tensors, const at::Tensor& q,
                                 std::string_view interpolation = "linear", bool magnitude = false);

}  // namespace thops
