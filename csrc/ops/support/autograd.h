#pragma once

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/core/Tensor.h>

namespace thops::ops {

// Whether reverse- or forward-mode differentiation is following `input`, which may be undefined.
bool wants_derivative(const at::Tensor& input);

// The sum of the terms of a tangent, of which one may be undefined.
inline at::Tensor add_if_defined(const at::Tensor& first, const at::Tensor& second) {
  if (!first.defined()) return second;
  return second.defined() ? first.add(second) : first;
}

// `total` with `amounts` added at `indices` along `dim`. An undefined one is zeros of `sizes`.
at::Tensor add_at(at::Tensor total, c10::SymIntArrayRef sizes, int64_t dim,
                  const at::Tensor& indices, const at::Tensor& amounts);

// For fresh `values` that are the elements of `input` at `indices` along `dim`. `keepdim` says
// whether those two still have that dim.
void attach_selection(const at::Tensor& values, const at::Tensor& input, int64_t dim,
                      const at::Tensor& indices, bool keepdim);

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
    attach_selection(std::get<0>(results), input, dim, std::get<1>(results), keepdim);
  }
  return results;
}

}  // namespace thops::ops
