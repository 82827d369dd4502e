#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <optional>
#include <string_view>

#include "thops/api.h"

// A group's result has the bits of the dense operator on its elements, in their order of position.
namespace thops {

// Says which group each position along a dim is in. It is sorted once, for any number of calls.
class THOPS_API Groups {
 public:
  // Without a `count`, this waits for a GPU to learn the largest index. With `check`, it waits to
  // throw an error for an index that is out of range, where a GPU would fail an assertion.
  explicit Groups(const at::Tensor& index, std::optional<int64_t> count = std::nullopt,
                  bool check = false);

  // Group g has the positions from offsets[g] up to offsets[g + 1].
  static Groups from_offsets(const at::Tensor& offsets, bool check = false);

  int64_t count() const { return offsets_.size(0) - 1; }
  // Both are absent if it was made from offsets.
  const std::optional<at::Tensor>& index() const { return index_; }
  const std::optional<at::Tensor>& order() const { return order_; }
  const at::Tensor& offsets() const { return offsets_; }

 private:
  Groups() = default;

  std::optional<at::Tensor> index_;
  std::optional<at::Tensor> order_;
  at::Tensor offsets_;
};

// `reduce` is sum, mean, var, std, min, max, argmin, argmax, logsumexp, count, median or mode.
THOPS_API at::Tensor group_reduce(const at::Tensor& self, const at::Tensor& groups,
                                  std::string_view reduce, int64_t dim = 0,
                                  std::optional<int64_t> count = std::nullopt,
                                  const at::Scalar& correction = 1);
THOPS_API at::Tensor group_reduce(const at::Tensor& self, const Groups& groups,
                                  std::string_view reduce, int64_t dim = 0,
                                  const at::Scalar& correction = 1);

// The result has a first dim for the fractions.
THOPS_API at::Tensor group_quantile(const at::Tensor& self, const at::Tensor& groups,
                                    at::ArrayRef<double> q, int64_t dim = 0,
                                    std::optional<int64_t> count = std::nullopt,
                                    std::string_view interpolation = "linear");
THOPS_API at::Tensor group_quantile(const at::Tensor& self, const Groups& groups,
                                    at::ArrayRef<double> q, int64_t dim = 0,
                                    std::string_view interpolation = "linear");

THOPS_API at::Tensor group_softmax(const at::Tensor& self, const at::Tensor& groups,
                                   int64_t dim = 0, std::optional<int64_t> count = std::nullopt);
THOPS_API at::Tensor group_softmax(const at::Tensor& self, const Groups& groups, int64_t dim = 0);

THOPS_API at::Tensor index_add(const at::Tensor& self, int64_t dim, const at::Tensor& index,
                               const at::Tensor& source, const at::Scalar& alpha = 1);
THOPS_API at::Tensor index_add(const at::Tensor& self, int64_t dim, const Groups& index,
                               const at::Tensor& source, const at::Scalar& alpha = 1);

THOPS_API at::Tensor scatter_add(const at::Tensor& self, int64_t dim, const at::Tensor& index,
                                 const at::Tensor& src);

// `reduce` is sum, prod, mean, amax or amin.
THOPS_API at::Tensor scatter_reduce(const at::Tensor& self, int64_t dim, const at::Tensor& index,
                                    const at::Tensor& src, std::string_view reduce,
                                    bool include_self = true);

}  // namespace thops
