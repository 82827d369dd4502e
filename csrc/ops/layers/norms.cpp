#include <limits>

#include "ops/layers/common.h"
#include "ops/support/checks.h"
#include "ops/support/registration.h"
#include "thops/layers.h"

namespace thops {

using at::Tensor;
using ops::OptionalTensor;

namespace ops {
namespace {

// `steps` define y from x and eps.
Tensor normalise(const char* op, const std::string& steps, const Tensor& input,
                 c10::SymIntArrayRef normalized_shape, const OptionalTensor& weight,
                 const OptionalTensor& bias, double eps) {
  check_floats(op, "input", input.scalar_type());
  const int64_t count = std::ssize(normalized_shape);
  TORCH_CHECK(count >= 1 && count <= input.dim() &&
                  input.sym_sizes().slice(input.dim() - count) == normalized_shape,
              "thops::", op, "(): normalized_shape is ", normalized_shape,
              ", but must be one or more of the last sizes of the input's ", input.sym_sizes());
  FusedArguments arguments = {{input}, {{}, eps}};
  std::string text = "x, eps";
  const auto take = [&](const char* name, const OptionalTensor& tensor) {
    if (!is_given(tensor)) return false;
    check_floats(op, name, tensor->scalar_type());
    check_beside(op, name, *tensor, input);
    TORCH_CHECK(tensor->sym_sizes() == normalized_shape, "thops::", op, "(): ", name, " has shape ",
                tensor->sym_sizes(), ", but must have the normalized_shape ", normalized_shape);
    arguments.push_back({*tensor});
    text.append(", ").append(name);
    return true;
  };
  const bool has_weight = take("weight", weight);
  const bool has_bias = take("bias", bias);
  text.append(" -> ").append(steps).append("type_as(y");
  text.append(has_weight ? " * weight" : "").append(has_bias ? " + bias" : "").append(", x)");
  const DimSet dims = ~DimSet{0} >> (64 - std::min<int64_t>(count, 64));
  return in_plain_order(
      call_slices(text, arguments, {input.sym_sizes(), dims, {}, /*contract=*/true})[0]);
}

// The second mean makes up for the rounding of the first, which a half type is too coarse to show.
// It also carries all of the derivative, whose sums then fit in one round.
Tensor layer_norm_compute(const Tensor& input, c10::SymIntArrayRef normalized_shape,
                          const OptionalTensor& weight, const OptionalTensor& bias, double eps) {
  const std::string rest =
      at::isReducedFloatingType(input.scalar_type()) ? "vanish(mean(d))" : "mean(d)";
  return normalise("layer_norm",
                   "d = x - detach(mean(x)); rest = " + rest +
                       "; y = (d - rest) * rsqrt(abs(mean(d * d) - rest * rest) + eps);",
                   input, normalized_shape, weight, bias, eps);
}

Tensor rms_norm_compute(const Tensor& input, c10::SymIntArrayRef normalized_shape,
                        const OptionalTensor& weight, std::optional<double> eps) {
  const double usual = input.scalar_type() == at::kDouble ? std::numeric_limits<double>::epsilon()
                                                          : std::numeric_limits<float>::epsilon();
  return normalise("rms_norm", "y = x * rsqrt(mean(x * x) + eps);", input, normalized_shape, weight,
                   std::nullopt, eps.value_or(usual));
}

constexpr Operator<layer_norm_compute> kLayerNorm(
    "layer_norm(Tensor input, SymInt[] normalized_shape, Tensor? weight=None, Tensor? bias=None, "
    "float eps=1e-05) -> Tensor");
constexpr Operator<rms_norm_compute> kRmsNorm(
    "rms_norm(Tensor input, SymInt[] normalized_shape, Tensor? weight=None, float? eps=None) -> "
    "Tensor");

}  // namespace

TORCH_LIBRARY_FRAGMENT(thops, library) {
  kLayerNorm.define_composite(library);
  kRmsNorm.define_composite(library);
}

}  // namespace ops

Tensor layer_norm(const Tensor& input, at::IntArrayRef normalized_shape,
                  const OptionalTensor& weight, const OptionalTensor& bias, double eps) {
  return ops::kLayerNorm(input, c10::fromIntArrayRefSlow(normalized_shape), weight, bias, eps);
}

Tensor rms_norm(const Tensor& input, at::IntArrayRef normalized_shape, const OptionalTensor& weight,
                std::optional<double> eps) {
  return ops::kRmsNorm(input, c10::fromIntArrayRefSlow(normalized_shape), weight, eps);
}

}  // namespace thops
