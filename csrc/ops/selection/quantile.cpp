// quantile and nanquantile. Their overloads only shape arguments and results around `_quantile`.
#include <ATen/TensorOperators.h>

#include "core/selection/select.h"
#include "ops/support/autograd.h"
#include "ops/support/checks.h"
#include "ops/support/derivatives.h"
#include "ops/support/device.h"
#include "ops/support/reduction.h"
#include "ops/support/registration.h"
#include "ops/support/vmap.h"
#include "thops/order_statistics.h"

namespace thops {

using at::Tensor;

namespace ops {
namespace {

// The values, then what their derivatives need: the indices of the two elements that each lies
// between, the weight of the second, and that weight's slope. All are laid out by q, then by slice;
// the last four have no rows unless `with_positions`.
using QuantileParts = std::tuple<Tensor, Tensor, Tensor, Tensor, Tensor>;

constexpr const char* op_name(bool ignore_nan) {
  return ignore_nan ? "nanquantile" : "quantile";
}

Interpolation parse_interpolation(const char* op, std::string_view name) {
  if (name == "linear") return Interpolation::Linear;
  if (name == "lower") return Interpolation::Lower;
  if (name == "higher") return Interpolation::Higher;
  if (name == "midpoint") return Interpolation::Midpoint;
  TORCH_CHECK(name == "nearest", "thops::", op, "(): interpolation is '", name,
              "', but must be one of linear, lower, higher, midpoint or nearest");
  return Interpolation::Nearest;
}

// Fractions on a GPU are not checked: that would wait for it. The kernels give NaN for a bad one.
Quantiles checked_fractions(const char* op, const Tensor& on_device, at::ArrayRef<double> on_host) {
  if (on_device.defined() && on_device.is_cuda()) {
    return {.count = on_device.numel(), .fractions = on_device.const_data_ptr<double>()};
  }
  if (on_device.defined() && on_device.is_cpu()) {
    on_host = {on_device.const_data_ptr<double>(), static_cast<size_t>(on_device.numel())};
  }
  for (const double fraction : on_host) {
    TORCH_CHECK(fraction >= 0 && fraction <= 1, "thops::", op, "(): q is ", fraction,
                ", but must be in the range [0, 1]");
  }
  if (on_host.size() == 1) return {.fraction = on_host[0]};
  return {.count = std::ssize(on_host), .fractions = on_host.data(), .on_host = true};
}

// The fractions are `q`, 1-D and float64, if given; else `q_list`.
QuantileParts parts_compute(const Tensor& self, const std::optional<Tensor>& q,
                            at::ArrayRef<double> q_list, int64_t dim,
                            std::string_view interpolation, bool ignore_nan, bool with_positions) {
  const char* op = op_name(ignore_nan);
  Reduction reduction(op, self, dim, /*keepdim=*/false);
  TORCH_CHECK(TORCH_GUARD_OR_TRUE(reduction.length().sym_ne(0)), "thops::", op,
              "(): input is empty along dim, but its slices must be non-empty");
  reduction.check_length_limit();
  TORCH_CHECK(!q || q->device() == self.device(), "thops::", op, "(): q is on ", q->device(),
              ", but must be on the input's device, ", self.device());
  const Tensor fractions = q ? q->contiguous() : Tensor();
  Quantiles quantiles = checked_fractions(op, fractions, q_list);
  quantiles.interpolation = parse_interpolation(op, interpolation);

  c10::SymDimVector sizes = reduction.result_sizes();
  sizes.insert(sizes.begin(), q ? q->sym_numel() : c10::SymInt(std::ssize(q_list)));
  const Tensor values =
      empty_on_device_of(self, sizes, self.is_floating_point() ? self.scalar_type() : at::kDouble);
  if (!with_positions) sizes[0] = 0;
  const Tensor indices = empty_on_device_of(self, sizes, at::kLong);
  const Tensor next_indices = empty_on_device_of(self, sizes, at::kLong);
  const Tensor weights = empty_on_device_of(self, sizes, at::kDouble);
  const Tensor slopes = empty_on_device_of(self, sizes, at::kDouble);

  if (reduction.has_work() && quantiles.count > 0) {
    if (with_positions) {
      quantiles.next_indices = next_indices.mutable_data_ptr<int64_t>();
      quantiles.weights = weights.mutable_data_ptr<double>();
      quantiles.slopes = slopes.mutable_data_ptr<double>();
    }
    const SelectProblem problem{
        .input = reduction.slices(),
        .rule = RankRule::Quantiles,
        .ignore_nan = ignore_nan,
        .quantiles = quantiles,
        .values = values.mutable_data_ptr(),
        .indices = with_positions ? indices.mutable_data_ptr<int64_t>() : nullptr,
    };
    run_kernel(self.device(), problem);
  }
  return {values, indices, next_indices, weights, slopes};
}

constexpr Operator<parts_compute> kParts(
    "_quantile(Tensor self, Tensor? q, float[] q_list, int dim, str interpolation, "
    "bool ignore_nan, bool with_positions) -> (Tensor, Tensor, Tensor, Tensor, Tensor)");

// The elements at positions that are laid out by q, then by slice.
Tensor take(const Tensor& source, int64_t dim, const Tensor& at) {
  return source.gather(dim, at.movedim(0, dim)).movedim(dim, 0).to(at::kDouble);
}

// The same, but unlike gather it does not save the input for its derivative.
Tensor take_without_saving(const Tensor& input, int64_t dim, const Tensor& at) {
  const Tensor positions = at.movedim(0, dim);
  const Tensor taken = input.detach().gather(dim, positions);
  if (wants_derivative(input)) attach_selection(taken, input, dim, positions, /*keepdim=*/true);
  return taken.movedim(dim, 0).to(at::kDouble);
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

  // The CPU adds in the order of q. A GPU would add in any order, so it takes one q at a time.
  Tensor input_gradient(const Tensor& grad, c10::SymIntArrayRef sizes) const {
    Tensor total;
    const auto add = [&](const Tensor& at, const Tensor& shares) {
      const Tensor amounts = (grad * shares).to(grad.scalar_type());
      if (grad.is_cpu()) {
        total = add_at(total, sizes, dim, at.movedim(0, dim), amounts.movedim(0, dim));
        return;
      }
      for (int64_t q = 0; q < at.sym_size(0); ++q) {
        total = add_at(total, sizes, dim, at.select(0, q).unsqueeze(dim),
                       amounts.select(0, q).unsqueeze(dim));
      }
    };
    add(indices, 1 - weights);
    add(next_indices, weights);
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

QuantileParts parts_autograd(const Tensor& self, const std::optional<Tensor>& q,
                             at::ArrayRef<double> q_list, int64_t dim,
                             std::string_view interpolation, bool ignore_nan, bool with_positions) {
  const bool differentiate = wants_derivative(self) || (q && wants_derivative(*q));
  QuantileParts parts = below_autograd([&] {
    return kParts(self, q, q_list, dim, interpolation, ignore_nan, with_positions || differentiate);
  });
  if (!differentiate) return parts;

  auto& [values, indices, next_indices, weights, slopes] = parts;
  const at::ScalarType dtype = values.scalar_type();
  const auto backward = [dim, sizes = self.sym_sizes().vec()](const Tensor& grad,
                                                              const Tensors& saved,
                                                              const std::vector<bool>& wanted) {
    const Bracket bracket(dim, saved);
    return Tensors{
        wanted[0] ? bracket.input_gradient(grad, sizes) : Tensor(),
        wanted[1] ? (grad * bracket.rate_by_q()).unsqueeze(-1).flatten(1).sum(1) : Tensor()};
  };
  const auto tangent = [&](const Tensors& tangents, const Tensors& saved) {
    return Bracket(dim, saved).tangent(tangents[0], tangents[1]).to(dtype);
  };
  Tensors saved = {indices, next_indices, weights, slopes, Tensor(), Tensor()};
  if (q && wants_derivative(*q)) {
    saved[4] =
        take_without_saving(self, dim, next_indices) - take_without_saving(self, dim, indices);
    saved[5] = q->clone();
  }
  attach_derivatives(values, {"ThopsQuantileBackward",
                              {self, q.value_or(Tensor())},
                              saved,
                              false,
                              backward,
                              tangent,
                              {dim}});
  return parts;
}

QuantileParts parts_vmap(const Tensor& self, const std::optional<Tensor>& q,
                         at::ArrayRef<double> q_list, int64_t dim, std::string_view interpolation,
                         bool ignore_nan, bool with_positions) {
  const VmapInput batch(self);
  TORCH_CHECK_NOT_IMPLEMENTED(!q || !VmapInput(*q).is_batched(), "thops::", op_name(ignore_nan),
                              "(): vmap over q is not supported; pass all fractions as one 1-D q");
  const QuantileParts parts = kParts(batch.physical(), q, q_list, dim + batch.is_batched(),
                                     interpolation, ignore_nan, with_positions);
  return batch.is_batched() ? batch.wrap(parts, /*batch_dim=*/1) : parts;
}

// `Q` is the q of one overload: a tensor, a number or a list.
template <bool IgnoreNan, class Q>
Tensor shaped_quantile(const Tensor& self, Q q, std::optional<int64_t> dim, bool keepdim,
                       std::string_view interpolation) {
  const char* op = op_name(IgnoreNan);
  const int64_t along = dim ? wrap_dim(op, *dim, self.dim()) : 0;
  const Tensor input = dim && self.dim() > 0 ? self : self.reshape(-1);
  const auto values_for = [&](const std::optional<Tensor>& tensor, at::ArrayRef<double> list) {
    return std::get<0>(kParts(input, tensor, list, along, interpolation, IgnoreNan, false));
  };

  Tensor values;
  bool is_scalar = std::is_same_v<Q, double>;
  if constexpr (std::is_same_v<Q, const Tensor&>) {
    TORCH_CHECK(q.dim() <= 1 && q.is_floating_point(), "thops::", op, "(): q is a ", q.dim(),
                "-dim ", q.scalar_type(),
                " tensor, but must be a floating-point scalar or 1-D tensor");
    is_scalar = q.dim() == 0;
    values = values_for(q.reshape(-1).to(at::kDouble), {});
  } else {
    values = values_for(std::nullopt, q);
  }
  while (keepdim && values.dim() <= self.dim()) values = values.unsqueeze(along + 1);
  return is_scalar ? values.squeeze(0) : values;
}

template <bool IgnoreNan, class Q>
Tensor quantile_through(const Tensor& self, Q q, at::IntArrayRef dim, bool keepdim,
                        std::string_view interpolation) {
  const MergedDims merged(op_name(IgnoreNan), self, dim, keepdim);
  return merged.restore(
      shaped_quantile<IgnoreNan, Q>(merged.input(), q, -1, /*keepdim=*/false, interpolation));
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(thops, library) {
  kParts.define_kernel(library, parts_autograd, parts_vmap);
  define_composite(library,
                   "quantile(Tensor self, Tensor q, int? dim=None, bool keepdim=False, *, "
                   "str interpolation='linear') -> Tensor",
                   shaped_quantile<false, const Tensor&>);
  define_composite(library,
                   "quantile.scalar(Tensor self, float q, int? dim=None, bool keepdim=False, *, "
                   "str interpolation='linear') -> Tensor",
                   shaped_quantile<false, double>);
  define_composite(library,
                   "quantile.list(Tensor self, float[] q, int? dim=None, bool keepdim=False, *, "
                   "str interpolation='linear') -> Tensor",
                   shaped_quantile<false, at::ArrayRef<double>>);
  define_composite(library,
                   "quantile.dims(Tensor self, Tensor q, int[] dim, bool keepdim=False, *, "
                   "str interpolation='linear') -> Tensor",
                   quantile_through<false, const Tensor&>);
  define_composite(library,
                   "quantile.scalar_dims(Tensor self, float q, int[] dim, bool keepdim=False, *, "
                   "str interpolation='linear') -> Tensor",
                   quantile_through<false, double>);
  define_composite(library,
                   "quantile.list_dims(Tensor self, float[] q, int[] dim, bool keepdim=False, *, "
                   "str interpolation='linear') -> Tensor",
                   quantile_through<false, at::ArrayRef<double>>);
  define_composite(library,
                   "nanquantile(Tensor self, Tensor q, int? dim=None, bool keepdim=False, *, "
                   "str interpolation='linear') -> Tensor",
                   shaped_quantile<true, const Tensor&>);
  define_composite(library,
                   "nanquantile.scalar(Tensor self, float q, int? dim=None, bool keepdim=False, *, "
                   "str interpolation='linear') -> Tensor",
                   shaped_quantile<true, double>);
  define_composite(library,
                   "nanquantile.list(Tensor self, float[] q, int? dim=None, bool keepdim=False, *, "
                   "str interpolation='linear') -> Tensor",
                   shaped_quantile<true, at::ArrayRef<double>>);
  define_composite(library,
                   "nanquantile.dims(Tensor self, Tensor q, int[] dim, bool keepdim=False, *, "
                   "str interpolation='linear') -> Tensor",
                   quantile_through<true, const Tensor&>);
  define_composite(
      library,
      "nanquantile.scalar_dims(Tensor self, float q, int[] dim, bool keepdim=False, *, "
      "str interpolation='linear') -> Tensor",
      quantile_through<true, double>);
  define_composite(
      library,
      "nanquantile.list_dims(Tensor self, float[] q, int[] dim, bool keepdim=False, *, "
      "str interpolation='linear') -> Tensor",
      quantile_through<true, at::ArrayRef<double>>);
}

}  // namespace ops

#define THOPS_DEFINE_QUANTILE(name, ignore_nan, Q)                                     \
  Tensor name(const Tensor& self, Q q, std::optional<int64_t> dim, bool keepdim,       \
              std::string_view interpolation) {                                        \
    return ops::shaped_quantile<ignore_nan, Q>(self, q, dim, keepdim, interpolation);  \
  }                                                                                    \
  template <class>                                                                     \
  Tensor name(const Tensor& self, Q q, at::IntArrayRef dim, bool keepdim,              \
              std::string_view interpolation) {                                        \
    return ops::quantile_through<ignore_nan, Q>(self, q, dim, keepdim, interpolation); \
  }                                                                                    \
  template Tensor name<>(const Tensor&, Q, at::IntArrayRef, bool, std::string_view);

THOPS_DEFINE_QUANTILE(quantile, false, const Tensor&)
THOPS_DEFINE_QUANTILE(quantile, false, double)
THOPS_DEFINE_QUANTILE(quantile, false, at::ArrayRef<double>)
THOPS_DEFINE_QUANTILE(nanquantile, true, const Tensor&)
THOPS_DEFINE_QUANTILE(nanquantile, true, double)
THOPS_DEFINE_QUANTILE(nanquantile, true, at::ArrayRef<double>)

}  // namespace thops
