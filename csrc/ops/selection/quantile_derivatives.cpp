#include "ops/selection/quantile_derivatives.h"

#include <ATen/TensorOperators.h>
#include <ATen/TensorSubclassLikeUtils.h>

#include "core/selection/addition.h"
#include "ops/support/autograd.h"
#include "ops/support/cast.h"
#include "ops/support/checks.h"
#include "ops/support/derivatives.h"
#include "ops/support/device.h"
#include "thops/folds.h"

namespace thops::ops {
namespace {

using at::Tensor;

// The elements at positions that are laid out by q, then by slice.
Tensor take(const Tensor& source, int64_t dim, const Tensor& at) {
  return cast(source.gather(dim, at.movedim(0, dim)).movedim(dim, 0), at::kDouble);
}

// The same, but unlike gather it does not save the input for its derivative.
Tensor take_without_saving(const Tensor& input, int64_t dim, const Tensor& at) {
  const Tensor positions = at.movedim(0, dim);
  const Tensor taken = input.detach().gather(dim, positions);
  if (wants_derivative(input)) attach_selection(taken, input, dim, positions, /*keepdim=*/true);
  return cast(taken.movedim(dim, 0), at::kDouble);
}

// As add_at, for positions and amounts that are laid out by q. The order of q decides how those
// that meet are rounded. A transform that has to see the additions gets them one q at a time.
Tensor added_in_order(Tensor total, c10::SymIntArrayRef sizes, int64_t dim, const Tensor& positions,
                      const Tensor& amounts) {
  const bool is_seen =
      at::areAnyTensorSubclassLike({positions, amounts}) || wants_derivative(amounts);
  if (is_seen || amounts.numel() == 0) {
    for (int64_t q = 0; q < positions.sym_size(0); ++q)
      total = add_at(total, sizes, dim, positions.select(0, q).unsqueeze(dim),
                     amounts.select(0, q).unsqueeze(dim));
    return total;
  }
  if (!total.defined()) total = amounts.new_zeros_symint(sizes);
  const Tensor packed_positions = positions.contiguous();
  const Tensor packed_amounts = amounts.contiguous();
  run_kernel(total.device(),
             AdditionProblem{.dtype = real_dtype("quantile", amounts),
                             .entries = amounts.size(0),
                             .slices = amounts.numel() / amounts.size(0),
                             .positions = packed_positions.const_data_ptr<int64_t>(),
                             .amounts = packed_amounts.const_data_ptr(),
                             .totals = total.mutable_data_ptr(),
                             .length = total.size(dim),
                             .inner = total.stride(dim)});
  return total;
}

// The derivatives of a quantile, from what it saved. As in torch, that is neither the input nor q,
// which the caller may change before the backward pass.
struct Bracket {
  int64_t dim;
  Tensor indices, next_indices, weights, slopes;
  Tensor gaps;  // between the two elements; only if q has a derivative

  Bracket(int64_t dim, const Tensors& saved)
      : dim(dim),
        indices(saved[0]),
        next_indices(saved[1]),
        weights(saved[2]),
        slopes(saved[3]),
        gaps(saved[4]) {
    // Adds zero, but lets second derivatives see that the weights move with q.
    if (const Tensor& q = saved[5]; q.defined()) {
      weights = weights + (slopes.movedim(0, -1) * (q - q.detach())).movedim(-1, 0);
    }
  }

  // Not a product alone, which is NaN where an infinite gap has no slope.
  Tensor rate_by_q() const { return gaps.masked_fill(slopes == 0, 0) * slopes; }

  Tensor input_gradient(const Tensor& grad, c10::SymIntArrayRef sizes) const {
    const auto amounts = [&](const Tensor& shares) {
      return cast(grad * shares, grad.scalar_type());
    };
    Tensor total = added_in_order({}, sizes, dim, indices, amounts(1 - weights));
    total = added_in_order(total, sizes, dim, next_indices, amounts(weights));
    return total.defined() ? total : grad.new_zeros_symint(sizes);
  }

  Tensor tangent(const Tensor& of_input, const Tensor& of_q) const {
    Tensor total = weights.new_zeros_symint(weights.sym_sizes());
    if (of_input.defined()) {
      total = take(of_input, dim, indices) * (1 - weights) +
              take(of_input, dim, next_indices) * weights;
    }
    return of_q.defined() ? total + (rate_by_q().movedim(0, -1) * of_q).movedim(-1, 0) : total;
  }
};

}  // namespace

void attach_quantiles(const QuantileParts& parts, const Tensor& self, const Tensor& q,
                      int64_t dim) {
  const auto& [values, indices, next_indices, weights, slopes] = parts;
  const at::ScalarType dtype = values.scalar_type();
  const auto backward = [dim, sizes = self.sym_sizes().vec()](const Tensor& grad,
                                                              const Tensors& saved,
                                                              const std::vector<bool>& wanted) {
    const Bracket bracket(dim, saved);
    return Tensors{wanted[0] ? bracket.input_gradient(grad, sizes) : Tensor(),
                   wanted[1] ? thops::sum((grad * bracket.rate_by_q()).unsqueeze(-1).flatten(1), 1)
                             : Tensor()};
  };
  const auto tangent = [&](const Tensors& tangents, const Tensors& saved) {
    return cast(Bracket(dim, saved).tangent(tangents[0], tangents[1]), dtype);
  };
  Tensors saved = {indices, next_indices, weights, slopes, Tensor(), Tensor()};
  if (wants_derivative(q)) {
    saved[4] =
        take_without_saving(self, dim, next_indices) - take_without_saving(self, dim, indices);
    saved[5] = q.clone();
  }
  attach_derivatives(values,
                     {"ThopsQuantileBackward", {self, q}, saved, false, backward, tangent, {dim}});
}

}  // namespace thops::ops
