#include "ops/support/fractions.h"

namespace thops::ops {

Interpolation parse_interpolation(const char* op, std::string_view name) {
  if (name == "linear") return Interpolation::Linear;
  if (name == "lower") return Interpolation::Lower;
  if (name == "higher") return Interpolation::Higher;
  if (name == "midpoint") return Interpolation::Midpoint;
  TORCH_CHECK(name == "nearest", "thops::", op, "(): interpolation is '", name,
              "', but must be one of linear, lower, higher, midpoint or nearest");
  return Interpolation::Nearest;
}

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

at::Tensor fractions_of(const char* op, const at::Tensor& q) {
  TORCH_CHECK(q.dim() <= 1 && q.is_floating_point(), "thops::", op, "(): q is a ", q.dim(), "-dim ",
              q.scalar_type(), " tensor, but must be a floating-point scalar or 1-D tensor");
  return q.reshape(-1).to(at::kDouble);
}

}  // namespace thops::ops
