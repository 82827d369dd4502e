// The setting, and which calls it applies to.
#include "thops/accelerate.h"

#include <ATen/Context.h>
#include <ATen/SavedTensorHooks.h>
#include <ATen/TensorSubclassLikeUtils.h>

#include <atomic>
#include <map>
#include <mutex>

#include "core/strides/slice_input.h"
#include "ops/accelerate/routes.h"
#include "ops/support/checks.h"
#include "ops/support/device.h"

namespace thops {
namespace {

std::atomic<bool> accelerated = false;
std::atomic<bool> accelerated_sums = false;

std::mutex holds_mutex;
std::map<uint64_t, std::pair<bool, bool>> settings_before_holds;

}  // namespace

namespace ops {
namespace {

using at::Tensor;
using c10::DispatchKey;
using c10::DispatchKeySet;

// ATen refuses 25 dims on CUDA, and its quantile adds some to those of its input.
constexpr int64_t kMaxRoutedDims = 20;

// Newer releases of torch have no named dims.
template <class AnyTensor>
bool has_named_dims([[maybe_unused]] const AnyTensor& tensor) {
  if constexpr (requires { tensor.has_names(); }) {
    return tensor.has_names();
  } else {
    return false;
  }
}

// ATen has these operators for no other dtypes.
bool has_routed_dtype(const Tensor& self, bool takes_bool) {
  const std::optional<DType> dtype = kernel_dtype(self.scalar_type());
  if (dtype == DType::Bool) return takes_bool;
  return dtype && (dtype == DType::UInt8 || !is_unsigned(*dtype));
}

// A checkpoint runs its code again in the backward pass, when the setting may be another, and needs
// the same saved tensors both times. It works through these hooks.
bool may_run_again() {
  return at::SavedTensorDefaultHooks::get_hooks().has_value();
}

// They stay for good: the dispatcher's tables must not change while other threads are in a call.
torch::Library* register_routes() {
  auto* aten = new torch::Library(torch::Library::IMPL, "aten", std::nullopt, __FILE__, __LINE__);
  route_order_statistics(*aten);
  route_sorts_and_counts(*aten);
  route_totals(*aten);
  route_groups(*aten);
  route_layers(*aten);
  return aten;
}

}  // namespace

bool routes_sums() {
  return accelerated_sums.load(std::memory_order_relaxed);
}

DispatchKeySet below(DispatchKeySet keys) {
  return keys & DispatchKeySet(DispatchKeySet::FULL_AFTER, DispatchKey::BackendSelect);
}

int64_t length_if_ours(const Tensor& self, std::optional<int64_t> dim, bool takes_bool) {
  if (!is_accelerated() || at::isTensorSubclassLike(self) || self.layout() != at::kStrided ||
      self.is_nested() || has_named_dims(self) || !has_kernels_for(self.device()) ||
      !has_routed_dtype(self, takes_bool) || may_run_again()) {
    return 0;
  }
  const int64_t rank = self.dim();
  if (rank == 0 || rank > kMaxRoutedDims || self.numel() == 0 || dim.value_or(0) < -rank ||
      dim.value_or(0) >= rank)
    return 0;
  const int64_t length = dim ? self.size(*dim) : self.numel();
  return length <= kMaxOrderedSliceLength ? length : 0;
}

int64_t fold_length_if_ours(const Tensor& self, at::OptionalIntArrayRef dims) {
  if (!routes_sums() || !self.is_floating_point()) return 0;
  if (!dims || dims->empty()) return length_if_ours(self, std::nullopt);
  int64_t length = 1;
  uint64_t seen = 0;
  for (const int64_t dim : *dims) {
    length *= length_if_ours(self, dim);
    if (length == 0) return 0;
    const uint64_t bit = uint64_t{1} << (dim < 0 ? dim + self.dim() : dim);
    if ((seen & bit) != 0) return 0;
    seen |= bit;
  }
  return length;
}

bool is_flagged_nondeterministic(const Tensor& self) {
  return self.is_cuda() && at::globalContext().deterministicAlgorithms();
}

}  // namespace ops

bool set_accelerated(bool enabled) {
  if (enabled) {
    // Without volatile, the pointer is optimised away, and leak checkers report the routes.
    [[maybe_unused]] static const torch::Library* const volatile routes = ops::register_routes();
  }
  return accelerated.exchange(enabled);
}

bool set_accelerated_sums(bool enabled) {
  return accelerated_sums.exchange(enabled);
}

uint64_t detail::hold_acceleration(bool enabled) {
  return hold_acceleration(enabled, /*sums=*/false);
}

uint64_t detail::hold_acceleration(bool enabled, bool sums) {
  const std::lock_guard lock(holds_mutex);
  static uint64_t next_hold = 0;
  settings_before_holds[next_hold] = {set_accelerated(enabled), set_accelerated_sums(sums)};
  return next_hold++;
}

void detail::release_acceleration(uint64_t hold) {
  const std::lock_guard lock(holds_mutex);
  const auto own = settings_before_holds.find(hold);
  if (const auto later = std::next(own); later != settings_before_holds.end()) {
    later->second = own->second;
  } else {
    set_accelerated(own->second.first);
    set_accelerated_sums(own->second.second);
  }
  settings_before_holds.erase(own);
}

bool is_accelerated() {
  return accelerated.load(std::memory_order_relaxed);
}

TORCH_LIBRARY_FRAGMENT(thops, library) {
  library.def("set_accelerated(bool enabled) -> bool", set_accelerated);
  library.def("set_accelerated_sums(bool enabled) -> bool", set_accelerated_sums);
  library.def("is_accelerated() -> bool", is_accelerated);
}

}  // namespace thops
