#pragma once

#include <ATen/core/Tensor.h>

// Where our kernels beat ATen's, for slices of `length` elements of a tensor that they take.
namespace thops::ops {

int64_t largest_faster_k(const at::Tensor& self, int64_t length, bool sorted);

bool exact_total_gains(const at::Tensor& self, int64_t length, int64_t dim);
bool running_extremum_gains(const at::Tensor& self, int64_t length, int64_t dim);
bool unique_gains(const at::Tensor& self, std::optional<int64_t> dim);
bool bincount_gains(const at::Tensor& self);
bool histogram_gains(const at::Tensor& self);

}  // namespace thops::ops
