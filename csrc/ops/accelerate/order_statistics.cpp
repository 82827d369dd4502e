#include "thops/order_statistics.h"

#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/ops/kthvalue_ops.h>
#include <ATen/ops/median_ops.h>
#include <ATen/ops/mode_ops.h>
#include <ATen/ops/nanmedian_ops.h>
#include <ATen/ops/nanquantile_compositeimplicitautograd_dispatch.h>
#include <ATen/ops/quantile_compositeimplicitautograd_dispatch.h>
#include <ATen/ops/topk_ops.h>

#include <algorithm>
#include <cmath>

#include "ops/accelerate/gains.h"
#include "ops/accelerate/routes.h"

namespace thops::ops {
namespace {

using at::Tensor;
using c10::DispatchKey;
using c10::DispatchKeySet;
using Selection = std::tuple<Tensor, Tensor>;

constexpr int64_t kMaxAtenQuantileLength = 1 << 24;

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
  if (count >= 1 && count <= length && count <= largest_faster_k(self, length, sorted))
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

}  // namespace

void route_order_statistics(torch::Library& aten) {
  namespace op = at::_ops;
  add_route(aten, "mode", TORCH_FN(route_mode));
  add_route(aten, "median", TORCH_FN((route_median_of_all<op::median, thops::median>)));
  add_route(aten, "nanmedian", TORCH_FN((route_median_of_all<op::nanmedian, thops::nanmedian>)));
  add_route(aten, "median.dim", TORCH_FN((route_median<op::median_dim, thops::median>)));
  add_route(aten, "nanmedian.dim", TORCH_FN((route_median<op::nanmedian_dim, thops::nanmedian>)));
  add_route(aten, "kthvalue", TORCH_FN(route_kthvalue));
  add_route(aten, "topk", TORCH_FN(route_topk));
  for (const DispatchKey key :
       {DispatchKey::AutogradCPU, DispatchKey::AutogradCUDA, DispatchKey::BackendSelect})
    register_quantiles(aten, key);
}

}  // namespace thops::ops
