#include "ops/filters/arguments.h"

#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/ops/stack.h>

#include <algorithm>
#include <cmath>
#include <deque>

#include "core/filters/footprint.h"
#include "ops/support/autograd.h"
#include "ops/support/cast.h"
#include "ops/support/checks.h"
#include "ops/support/dense.h"
#include "ops/support/vmap.h"

namespace thops::ops {
namespace {

// A warp reads along the last dim. Where that gives each lane a sector of its own, as in a
// transposed image or many interleaved channels, a transposition costs less than it saves.
bool pays_to_copy(const at::Tensor& input) {
  constexpr int64_t kLeastStride = 16;
  constexpr int64_t kShortestRow = 16;  // shorter ones are read along the dim before
  constexpr int64_t kLeastPixels = 1 << 20;
  return input.is_cuda() && input.stride(-1) >= kLeastStride && input.size(-1) >= kShortestRow &&
         input.numel() >= kLeastPixels;
}

}  // namespace

Border parse_border(const char* op, std::string_view border, bool may_be_ignored) {
  constexpr std::string_view kNames[] = {"reflect", "symmetric", "replicate", "circular",
                                         "constant"};
  if (may_be_ignored && border == kIgnoredBorder) return Border::Constant;
  const auto* found = std::ranges::find(kNames, border);
  TORCH_CHECK_VALUE(found != std::end(kNames), "thops::", op, "(): border is '", border,
                    "', but must be reflect, symmetric, replicate, circular",
                    may_be_ignored ? ", constant or ignore" : " or constant");
  return static_cast<Border>(found - kNames);
}

void check_origin(const char* op, at::IntArrayRef origin, at::IntArrayRef window) {
  TORCH_CHECK(origin.empty() || origin.size() == window.size(), "thops::", op, "(): origin is ",
              origin, ", but must be one number, or one for each of the window's ", window.size(),
              " dims");
  for (size_t i = 0; i < origin.size(); ++i) {
    TORCH_CHECK_VALUE(origin[i] >= -(window[i] / 2) && origin[i] <= (window[i] - 1) / 2,
                      "thops::", op, "(): origin is ", origin[i], ", but must be from ",
                      -(window[i] / 2), " to ", (window[i] - 1) / 2, " for a window of size ",
                      window[i]);
  }
}

at::Tensor footprint_mask(const char* op, const at::Tensor& footprint, at::IntArrayRef window) {
  TORCH_CHECK(footprint.sizes() == window && footprint.numel() <= kMaxFootprint, "thops::", op,
              "(): footprint has shape ", footprint.sizes(), ", but must have that of the window, ",
              window, ", and at most ", kMaxFootprint, " elements");
  at::Tensor mask = footprint.to(at::kCPU, at::kBool).contiguous();
  const auto* bytes = static_cast<const uint8_t*>(mask.const_data_ptr());
  TORCH_CHECK_VALUE(
      std::any_of(bytes, bytes + mask.numel(), [](uint8_t byte) { return byte != 0; }),
      "thops::", op, "(): footprint is all zeros, but must take at least one element");
  return mask;
}

void check_window(const char* op, const at::Tensor& input, at::IntArrayRef window, int other_dims) {
  const auto is_allowed = [](int64_t size) { return size >= 1 && size <= kMaxWindow; };
  TORCH_CHECK(!window.empty() && window.size() <= kAxes && std::ranges::all_of(window, is_allowed),
              "thops::", op, "(): the window has size ", window,
              ", but must have 1 to 3 dims, each of 1 to ", kMaxWindow, " elements");
  TORCH_CHECK(input.dim() >= std::ssize(window) + other_dims, "thops::", op, "(): input has ",
              input.dim(), " dims, but must have at least ", window.size() + other_dims, " for a ",
              window.size(), "-dim window", other_dims > 0 ? " and channels" : "");
}

Sizes checked_window(const char* op, const at::Tensor& input, c10::SymIntArrayRef size) {
  Sizes window;
  for (const c10::SymInt& each : size) window.push_back(each.guard_int(__FILE__, __LINE__));
  check_window(op, input, window);
  return window;
}

std::vector<double> checked_sigmas(const char* op, const char* name, at::ArrayRef<double> sigma,
                                   size_t dims, bool may_be_zero) {
  const auto is_allowed = [&](double each) {
    return std::isfinite(each) && (each > 0 || (may_be_zero && each == 0));
  };
  TORCH_CHECK((sigma.size() == 1 || sigma.size() == dims) && std::ranges::all_of(sigma, is_allowed),
              "thops::", op, "(): ", name, " is ", sigma, ", but must be one finite number ",
              may_be_zero ? "of 0 or more" : "above 0", ", or one for each of the window's ", dims,
              " dims");
  return sigma.size() == dims ? sigma.vec() : std::vector<double>(dims, sigma[0]);
}

DType number_dtype(const char* op, const at::Tensor& input) {
  const std::optional<DType> dtype = kernel_dtype(input.scalar_type());
  TORCH_CHECK_NOT_IMPLEMENTED(
      dtype && dtype != DType::Bool, "thops::", op, "(): input has dtype ", input.scalar_type(),
      ", but must be an integer of 8 to 64 bits, float16, bfloat16, float32 or float64");
  return *dtype;
}

at::ScalarType work_dtype(at::ScalarType dtype) {
  return dtype != at::kFloat && at::elementSize(dtype) >= 4 ? at::kDouble : at::kFloat;
}

void check_keeps_gradient(const char* op, at::ScalarType result_dtype, const char* name,
                          const at::Tensor& parameter) {
  TORCH_CHECK(at::isFloatingType(result_dtype) || !wants_derivative(parameter), "thops::", op,
              "(): ", name, " requires a gradient, but the result has dtype ", result_dtype,
              ", which cannot have one. Convert the input to a float, or detach it");
}

at::Tensor sigma_tensor(const char* op, at::ScalarType result_dtype, const char* name,
                        const at::Tensor& sigma, size_t dims) {
  real_dtype(op, sigma.scalar_type(), "a sigma has dtype");
  TORCH_CHECK(sigma.dim() <= 1 &&
                  (sigma.sym_numel() == 1 || sigma.sym_numel() == static_cast<int64_t>(dims)),
              "thops::", op, "(): ", name, " has shape ", sigma.sym_sizes(),
              ", but must hold one number",
              dims > 1 ? ", or one for each of the window's dims" : "");
  check_keeps_gradient(op, result_dtype, name, sigma);
  return cast(sigma, at::kDouble).reshape(-1).expand({static_cast<int64_t>(dims)});
}

bool holds_plain_numbers(const at::Tensor& sigma) {
  return sigma.is_cpu() && !at::isTensorSubclassLike(sigma) && !wants_derivative(sigma);
}

std::vector<double> numbers_in(const at::Tensor& sigma) {
  std::vector<double> numbers(sigma.size(0));
  for (int64_t i = 0; i < sigma.size(0); ++i) numbers[i] = sigma[i].item<double>();
  return numbers;
}

double real_value(const char* op, const at::Scalar& value) {
  TORCH_CHECK(!value.isComplex(), "thops::", op, "(): value is ", value.toComplexDouble(),
              ", but must be real");
  return value.toDouble();
}

PlannedFilter plan_filter(const at::Tensor& input, at::IntArrayRef window, Border border,
                          at::IntArrayRef origin, bool has_channels) {
  if (pays_to_copy(input)) return plan_filter(dense(input), window, border, origin, has_channels);
  auto stencil = plan_stencil({input.sizes(), input.strides()}, window, border, has_channels);
  if (!stencil) return plan_filter(input.contiguous(), window, border, origin, has_channels);
  check_origin("filter", origin, window);
  for (size_t i = 0; i < origin.size(); ++i)
    stencil->axes[kAxes - origin.size() + i].before += static_cast<int>(origin[i]);
  return {input, *stencil};
}

at::Tensor with_dense_rows(const at::Tensor& input) {
  return input.is_cpu() && input.stride(-1) != 1 ? dense(input) : input;
}

at::Tensor vmap_filter(const Tensors& images, const Tensors& parameters, bool is_per_sample,
                       c10::function_ref<at::Tensor(const Tensors&, const Tensors&)> call) {
  const c10::impl::ExcludeDispatchKeyGuard outlives_the_others(c10::DispatchKey::FuncTorchBatched);
  std::deque<VmapInput> inputs;
  std::optional<c10::SymInt> samples;
  for (const Tensors* group : {&images, &parameters}) {
    for (const at::Tensor& tensor : *group) {
      if (!inputs.emplace_back(tensor).is_batched()) continue;
      samples = inputs.back().physical().sym_size(0);
      is_per_sample |= group == &parameters;
    }
  }
  if (!samples) return call(images, parameters);

  const auto call_with = [&](auto pick) {
    Tensors groups[2];
    for (size_t i = 0; i < inputs.size(); ++i)
      groups[i >= images.size()].push_back(pick(inputs[i], i < images.size()));
    return call(groups[0], groups[1]);
  };
  if (!is_per_sample) {
    return inputs[0].wrap(call_with([&](const VmapInput& input, bool is_image) {
      if (input.is_batched() || !is_image) return input.physical();
      c10::SymDimVector sizes = {*samples};
      sizes.append(input.physical().sym_sizes().begin(), input.physical().sym_sizes().end());
      return input.physical().expand_symint(sizes);
    }));
  }
  Tensors results;
  for (int64_t sample = 0; sample < samples->guard_int(__FILE__, __LINE__); ++sample) {
    results.push_back(call_with([&](const VmapInput& input, bool) {
      return input.is_batched() ? input.physical()[sample] : input.physical();
    }));
  }
  return inputs[0].wrap(at::stack(results));
}

}  // namespace thops::ops
