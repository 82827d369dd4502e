#include "ops/support/fractions.h"

#include "ops/support/cast.h"
#include "ops/support/checks.h"
#include "ops/support/device.h"

namespace thops::ops {
namespace {

// Those of `on_device` if it is defined. On a GPU they are not checked: that would wait for it. The
// kernels give NaN for a bad one.
Quantiles checked_fractions(const char* op, const at::Tensor& on_device,
                            at::ArrayRef<double> on_host) {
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

}  // namespace

Interpolation parse_interpolation(const char* op, std::string_view name) {
  if (name == "linear") return Interpolation::Linear;
  if (name == "lower") return Interpolation::Lower;
  if (name == "higher") return Interpolation::Higher;
  if (name == "midpoint") return Interpolation::Midpoint;
  TORCH_CHECK(name == "nearest", "thops::", op, "(): interpolation is '", name,
              "', but must be one of linear, lower, higher, midpoint or nearest");
  return Interpolation::Nearest;
}

at::Tensor fractions_of(const char* op, const at::Tensor& q) {
  TORCH_CHECK(q.dim() <= 1 && q.is_floating_point(), "thops::", op, "(): q is a ", q.dim(), "-dim ",
              q.scalar_type(), " tensor, but must be a floating-point scalar or 1-D tensor");
  return cast(q.reshape(-1), at::kDouble);
}

QuantileResults::QuantileResults(const char* op, const at::Tensor& input, c10::SymDimVector sizes,
                                 const std::optional<at::Tensor>& q, at::ArrayRef<double> q_list,
                                 std::string_view interpolation, bool with_positions)
    : with_positions_(with_positions) {
  if (q) check_beside(op, "q", *q, input);
  if (q) fractions_ = q->contiguous();
  quantiles_ = checked_fractions(op, fractions_, q_list);
  quantiles_.interpolation = parse_interpolation(op, interpolation);
  sizes.insert(sizes.begin(), q ? q->sym_numel() : c10::SymInt(std::ssize(q_list)));
  values = empty_on_device_of(input, sizes,
                              input.is_floating_point() ? input.scalar_type() : at::kDouble);
  if (!with_positions) sizes[0] = 0;
  indices = empty_on_device_of(input, sizes, at::kLong);
  next_indices = empty_on_device_of(input, sizes, at::kLong);
  weights = empty_on_device_of(input, sizes, at::kDouble);
  slopes = empty_on_device_of(input, sizes, at::kDouble);
}

SelectProblem QuantileResults::problem() const {
  SelectProblem problem{.input = {},
                        .rule = RankRule::Quantiles,
                        .quantiles = quantiles_,
                        .values = values.mutable_data_ptr()};
  if (!with_positions_) return problem;
  problem.indices = indices.mutable_data_ptr<int64_t>();
  problem.quantiles.next_indices = next_indices.mutable_data_ptr<int64_t>();
  problem.quantiles.weights = weights.mutable_data_ptr<double>();
  problem.quantiles.slopes = slopes.mutable_data_ptr<double>();
  return problem;
}

}  // namespace thops::ops
