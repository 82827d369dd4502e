#pragma once

#include <ATen/core/Tensor.h>

#include <tuple>

// These call the dispatcher with a k that may be symbolic, which the C++ API does not take.
namespace thops::ops {

std::tuple<at::Tensor, at::Tensor> call_kthvalue(const at::Tensor& self, c10::SymInt k, int64_t dim,
                                                 bool keepdim);
std::tuple<at::Tensor, at::Tensor> call_topk(const at::Tensor& self, c10::SymInt k, int64_t dim,
                                             bool largest, bool sorted);

}  // namespace thops::ops
