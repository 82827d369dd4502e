#pragma once

#include "ops/support/autograd.h"
#include "ops/support/registration.h"
#include "ops/support/vmap.h"

namespace thops::ops {

// The Autograd and vmap kernels that reductions share. They find the arguments named `dim` and
// `keepdim` in the schema of `Op`, and pass the others on.
template <const auto& Op, class Signature = typename std::decay_t<decltype(Op)>::Signature>
struct ReductionRules;

template <const auto& Op, class Result, class... Rest>
struct ReductionRules<Op, Result(const at::Tensor&, Rest...)> {
  static constexpr size_t kDim = Op.position_of("dim") - 1;
  static constexpr size_t kKeepdim = Op.position_of("keepdim") - 1;

  // For results that are elements of the input and their indices.
  static Result selection_autograd(const at::Tensor& self, Rest... rest) {
    const auto arguments = std::tie(rest...);
    return differentiate_selection(self, std::get<kDim>(arguments), std::get<kKeepdim>(arguments),
                                   [&] { return Op(self, rest...); });
  }

  static Result no_derivative(const at::Tensor& self, Rest... rest) {
    return below_autograd([&] { return Op(self, rest...); });
  }

  static Result vmap(const at::Tensor& self, Rest... rest) {
    auto& dim = std::get<kDim>(std::tie(rest...));
    bool& keepdim = std::get<kKeepdim>(std::tie(rest...));
    constexpr bool kTakesOneDim = std::is_same_v<decltype(dim), int64_t&>;
    using Dim = std::conditional_t<kTakesOneDim, int64_t, at::IntArrayRef>;
    const auto call = [&](const at::Tensor& input, Dim physical_dim, bool keeps) {
      dim = physical_dim;
      keepdim = keeps;
      return Op(input, rest...);
    };
    if constexpr (kTakesOneDim) {
      return vmap_reduction(Op.name(), self, dim, keepdim, call);
    } else {
      return vmap_fold(Op.name(), self, dim, keepdim, call);
    }
  }
};

// Defines a reduction with the shared batching rule.
template <const auto& Op>
void define_reduction(torch::Library& library,
                      typename std::decay_t<decltype(Op)>::Signature* autograd) {
  Op.define_kernel(library, autograd, ReductionRules<Op>::vmap);
}

template <const auto& Op>
void define_selection(torch::Library& library) {
  define_reduction<Op>(library, ReductionRules<Op>::selection_autograd);
}

}  // namespace thops::ops
