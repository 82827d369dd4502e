#pragma once

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/core/Tensor.h>

namespace thops::ops {

// Whether reverse- or forward-mode differentiation is following `input`.
bool wants_derivative(const at::Tensor& input);

// The elements of `input` at `indices` along `dim`, differentiable to any order in both modes.
// `keepdim` says whether `indices` still has that dim.
at::Tensor gather_along(const at::Tensor& input, int64_t dim, const at::Tensor& indices,
                        bool keepdim);

template <class Call>
auto below_autograd(Call call) {
  const at::AutoDispatchBelowADInplaceOrView guard;
  return call();
}

// The Autograd kernel of an operator whose first two results are elements of `input` and their
// indices. `call` calls the operator again.
template <class Call>
auto differentiate_selection(const at::Tensor& input, int64_t dim, bool keepdim, Call call) {
  auto results = below_autograd(call);
  if (wants_derivative(input)) {
    std::get<0>(results) = gather_along(input, dim, std::get<1>(results), keepdim);
  }
  return results;
}

}  // namespace thops::ops
