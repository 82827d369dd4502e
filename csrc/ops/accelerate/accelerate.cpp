// Routes ATen's order statistics to ours. The kernels go under BackendSelect, a key that every call
// passes just before the device's: so nothing is overridden, ATen's kernel stays one redispatch
// away, and autograd, subclasses and tracing have all had their turn. An input that ATen would
// refuse goes to ATen, which keeps the errors its own.
#include "thops/accelerate.h"

#include <ATen/Context.h>
#include <ATen/SavedTensorHooks.h>
#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/ops/kthvalue_ops.h>
#include <ATen/ops/median_ops.h>
#include <ATen/ops/mode_ops.h>
#include <ATen/ops/nanmedian_ops.h>
#include <ATen/ops/nanquantile_compositeimplicitautograd_dispatch.h>
#include <ATen/ops/quantile_compositeimplicitautograd_dispatch.h>
#include <ATen/ops/topk_ops.h>
#include <torch/library.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <map>
#include <mutex>

#include "core/strides/slice_input.h"
#include "ops/accelerate/gains.h"
#include "ops/support/checks.h"
#include "ops/support/device.h"
#include "thops/order_statistics.h"

namespace thops {
namespace {

using at::Tensor;
using c10::DispatchKey;
using c10::DispatchKeySet;
using Selection = std::tuple<Tensor, Tensor>;

// ATen refuses 25 dims on CUDA, and its quantile adds some to those of its input.
constexpr int64_t kMaxRoutedDims = 20;
constexpr int64_t kMaxAtenQuantileLength = 1 << 24;

std::atomic<bool> accelerated = false;

std::mutex holds_mutex;
std::map<uint64_t, bool> settings_before_holds;

DispatchKeySet below(DispatchKeySet keys) {
  return keys & DispatchKeySet(DispatchKeySet::FULL_AFTER, DispatchKey::BackendSelect);
}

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
  const std::optional<DType> dtype = ops::kernel_dtype(self.scalar_type());
  if (dtype == DType::Bool) return takes_bool;
  return dtype && (dtype == DType::UInt8 || !is_unsigned(*dtype));
}

// A checkpoint runs its code again in the backward pass, when the setting may be another, and needs
// the same saved tensors both times. It works through these hooks.
bool may_run_again() {
  return at::SavedTensorDefaultHooks::get_hooks().has_value();
}

// The length of the slices if the call is ours, else 0. No `dim` is all of them.
int64_t length_if_ours(const Tensor& self, std::optional<int64_t> dim, bool takes_bool = false) {
  if (!is_accelerated() || at::isTensorSubclassLike(self) || self.layout() != at::kStrided ||
      self.is_nested() || has_named_dims(self) || !ops::has_kernels_for(self.device()) ||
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

// ATen then raises an error or warns.
bool is_flagged_nondeterministic(const Tensor& self) {
  return self.is_cuda() && at::globalContext().deterministicAlgorithms();
}

Selection route_mode(DispatchKeySet keys, const Tensor& self, int64_t dim, bool keepdim) {
  if (length_if_ours(self, dim, /*takes_bool=*/true) != 0) return thops::mode(self, dim, keepdim);
  return at::_ops::mode::redispatch(below(keys), self, dim, keepdim);
}

template <class Aten, Tensor (*Ours)(const Tensor&)>
Tensor route_median_of_all(DispatchKeySet keys, const Tensor& self) {
  return length_if_ours(self, std::nullopt) != 0 ? Ours(self) : Aten::redispatch(below(keys), self);
}

template <class Aten, Selection (*Ours)(const Tensor&, int64_t, bool)>
Selection route_median(DispatchKeySet keys, const Tensor& self, int64_t dim, bool keepdim) {
  if (length_if_ours(self, dim) != 0 && !is_flagged_nondeterministic(self))
    return Ours(self, dim, keepdim);
  return Aten::redispatch(below(keys), self, dim, keepdim);
}

Selection route_kthvalue(DispatchKeySet keys, const Tensor& self, c10::SymInt k, int64_t dim,
                         bool keepdim) {
  const int64_t rank = k.maybe_as_int().value_or(0);
  if (rank >= 1 && rank <= length_if_ours(self, dim) && !is_flagged_nondeterministic(self))
    return thops::kthvalue(self, rank, dim, keepdim);
  return at::_ops::kthvalue::redispatch(below(keys), self, std::move(k), dim, keepdim);
}

Selection route_topk(DispatchKeySet keys, const Tensor& self, c10::SymInt k, int64_t dim,
                     bool largest, bool sorted) {
  const int64_t count = k.maybe_as_int().value_or(0);
  const int64_t length = length_if_ours(self, dim);
  if (count >= 1 && count <= length && count <= ops::largest_faster_k(self, length, sorted))
    return thops::topk(self, count, dim, largest, sorted);
  return at::_ops::topk::redispatch(below(keys), self, std::move(k), dim, largest, sorted);
}

// For a float32 slice ATen rounds q to float32 and, depending on its release, the rank too. Where
// that moves the rank onto or past a step of `lower`, `higher`, `nearest` or `midpoint`, it takes
// another element than we would.
bool ranks_alike(double fraction, int64_t length) {
  const auto last = static_cast<double>(length - 1);
  const auto steps_around = [](double rank) {
    return std::pair(std::floor(2 * rank), std::ceil(2 * rank));
  };
  const auto rounded = static_cast<float>(fraction);
  const auto ours = steps_around(fraction * last);
  return ours == steps_around(rounded * last) &&
         ours == steps_around(rounded * static_cast<float>(last));
}

// `Q` is a tensor or a number.
template <class Q>
bool is_our_quantile(const Tensor& self, Q q, std::optional<int64_t> dim,
                     std::string_view interpolation, bool ignore_nan) {
  const int64_t length = length_if_ours(self, dim);
  const bool is_double = self.scalar_type() == at::kDouble;
  if (length == 0 || length > kMaxAtenQuantileLength ||
      (!is_double && self.scalar_type() != at::kFloat))
    return false;
  constexpr std::string_view kStepped[] = {"lower", "higher", "nearest", "midpoint"};
  if (interpolation != "linear" && std::ranges::count(kStepped, interpolation) == 0) return false;
  const bool needs_ranks = interpolation != "linear" && !is_double;
  if (needs_ranks && ignore_nan) return false;  // they depend on the data
  const auto is_fine = [&](double fraction) {
    return fraction >= 0 && fraction <= 1 && (!needs_ranks || ranks_alike(fraction, length));
  };
  if constexpr (std::is_same_v<Q, double>) {
    return is_fine(q);
  } else {
    if (at::isTensorSubclassLike(q) || q.layout() != at::kStrided || q.is_neg() || q.dim() > 1 ||
        q.numel() == 0 || q.scalar_type() != self.scalar_type() || q.device() != self.device()) {
      return false;
    }
    if (q.is_cuda()) return !needs_ranks;
    const int64_t stride = q.dim() == 0 ? 0 : q.stride(0);
    for (int64_t i = 0; i < q.numel(); ++i) {
      if (!is_fine(is_double ? q.template const_data_ptr<double>()[i * stride]
                             : q.template const_data_ptr<float>()[i * stride]))
        return false;
    }
    return true;
  }
}

template <bool IgnoreNan, class Q>
Tensor route_quantile(const Tensor& self, Q q, std::optional<int64_t> dim, bool keepdim,
                      std::string_view interpolation) {
  namespace aten = at::compositeimplicitautograd;
  if (is_our_quantile<Q>(self, q, dim, interpolation, IgnoreNan)) {
    return IgnoreNan ? thops::nanquantile(self, q, dim, keepdim, interpolation)
                     : thops::quantile(self, q, dim, keepdim, interpolation);
  }
  return IgnoreNan ? aten::nanquantile(self, q, dim, keepdim, interpolation)
                   : aten::quantile(self, q, dim, keepdim, interpolation);
}

// ATen's quantile is made of other operators, and comes apart at the Autograd keys already.
void register_quantiles(torch::Library& aten, DispatchKey key) {
  aten.impl("quantile", torch::dispatch(key, TORCH_FN((route_quantile<false, const Tensor&>))));
  aten.impl("quantile.scalar", torch::dispatch(key, TORCH_FN((route_quantile<false, double>))));
  aten.impl("nanquantile", torch::dispatch(key, TORCH_FN((route_quantile<true, const Tensor&>))));
  aten.impl("nanquantile.scalar", torch::dispatch(key, TORCH_FN((route_quantile<true, double>))));
}

// They stay for good: the dispatcher's tables must not change while other threads are in a call.
torch::Library* register_routes() {
  namespace op = at::_ops;
  auto* aten = new torch::Library(torch::Library::IMPL, "aten", std::nullopt, __FILE__, __LINE__);
  const auto route = [&](const char* name, auto function) {
    aten->impl(name, torch::dispatch(DispatchKey::BackendSelect, function));
  };
  route("mode", TORCH_FN(route_mode));
  route("median", TORCH_FN((route_median_of_all<op::median, thops::median>)));
  route("nanmedian", TORCH_FN((route_median_of_all<op::nanmedian, thops::nanmedian>)));
  route("median.dim", TORCH_FN((route_median<op::median_dim, thops::median>)));
  route("nanmedian.dim", TORCH_FN((route_median<op::nanmedian_dim, thops::nanmedian>)));
  route("kthvalue", TORCH_FN(route_kthvalue));
  route("topk", TORCH_FN(route_topk));
  for (const DispatchKey key :
       {DispatchKey::AutogradCPU, DispatchKey::AutogradCUDA, DispatchKey::BackendSelect})
    register_quantiles(*aten, key);
  return aten;
}

}  // namespace

bool set_accelerated(bool enabled) {
  if (enabled) {
    // Without volatile, the pointer is optimised away, and leak checkers report the routes.
    [[maybe_unused]] static const torch::Library* const volatile routes = register_routes();
  }
  return accelerated.exchange(enabled);
}

uint64_t detail::hold_acceleration(bool enabled) {
  const std::lock_guard lock(holds_mutex);
  static uint64_t next_hold = 0;
  settings_before_holds[next_hold] = set_accelerated(enabled);
  return next_hold++;
}

void detail::release_acceleration(uint64_t hold) {
  const std::lock_guard lock(holds_mutex);
  const auto own = settings_before_holds.find(hold);
  if (const auto later = std::next(own); later != settings_before_holds.end()) {
    later->second = own->second;
  } else {
    set_accelerated(own->second);
  }
  settings_before_holds.erase(own);
}

bool is_accelerated() {
  return accelerated.load(std::memory_order_relaxed);
}

TORCH_LIBRARY_FRAGMENT(thops, library) {
  library.def("set_accelerated(bool enabled) -> bool", set_accelerated);
  library.def("is_accelerated() -> bool", is_accelerated);
}

}  // namespace thops
