// median, nanmedian, kthvalue and topk: the order statistics that return elements and their
// indices.
#include "core/selection/select.h"

#include "core/selection/topk.h"
#include "ops/selection/select.h"
#include "ops/support/autograd.h"
#include "ops/support/checks.h"
#include "ops/support/device.h"
#include "ops/support/reduction.h"
#include "ops/support/registration.h"
#include "ops/support/vmap.h"
#include "thops/order_statistics.h"

namespace thops {

using at::Tensor;
using Selection = std::tuple<Tensor, Tensor>;

namespace ops {
namespace {

template <bool IgnoreNan>
constexpr const char* kMedianName = IgnoreNan ? "nanmedian" : "median";

template <bool IgnoreNan>
Selection call_median(const Tensor& self, int64_t dim, bool keepdim) {
  static const auto handle =
      find_operator<Selection(const Tensor&, int64_t, bool)>(kMedianName<IgnoreNan>, "dim");
  return handle.call(self, dim, keepdim);
}

Selection select_elements(Reduction& reduction, const Tensor& self, RankRule rule, bool ignore_nan,
                          const c10::SymInt& k) {
  reduction.check_length_limit();
  Tensor values = reduction.empty_result(self.scalar_type());
  Tensor indices = reduction.empty_result(at::kLong);
  if (reduction.has_work()) {
    const SelectProblem problem{
        .input = reduction.slices(),
        .rule = rule,
        .ignore_nan = ignore_nan,
        .rank = k.expect_int() - 1,
        .values = values.mutable_data_ptr(),
        .indices = indices.mutable_data_ptr<int64_t>(),
    };
    THOPS_RUN_KERNEL(select, self.device(), problem);
  }
  return {std::move(values), std::move(indices)};
}

void check_k(const char* op, const c10::SymInt& k, int64_t lowest, const c10::SymInt& length) {
  TORCH_SYM_CHECK(k.sym_ge(lowest).sym_and(k.sym_le(length)), "thops::", op, "(): k is ", k,
                  ", but must be in [", lowest, ", ", length, "], the size of dim");
}

template <bool IgnoreNan>
Selection median_compute(const Tensor& self, int64_t dim, bool keepdim) {
  Reduction reduction(kMedianName<IgnoreNan>, self, dim, keepdim);
  reduction.check_not_empty();
  return select_elements(reduction, self, RankRule::Median, IgnoreNan, 1);
}

template <bool IgnoreNan>
Selection median_autograd(const Tensor& self, int64_t dim, bool keepdim) {
  return differentiate_selection(self, dim, keepdim,
                                 [&] { return call_median<IgnoreNan>(self, dim, keepdim); });
}

template <bool IgnoreNan>
Selection median_vmap(const Tensor& self, int64_t dim, bool keepdim) {
  return vmap_reduction(kMedianName<IgnoreNan>, self, dim, keepdim, call_median<IgnoreNan>);
}

template <bool IgnoreNan>
Tensor median_of_all(const Tensor& self) {
  if (TORCH_GUARD_OR_TRUE(self.sym_numel().sym_ne(0))) {
    return std::get<0>(call_median<IgnoreNan>(self.reshape(-1), 0, /*keepdim=*/false));
  }
  TORCH_CHECK(is_floating(real_dtype(kMedianName<IgnoreNan>, self)),
              "thops::", kMedianName<IgnoreNan>, "(): input is empty, and its dtype ",
              self.scalar_type(), " has no NaN to return");
  return self.mean();  // NaN, in the autograd graph
}

Selection kthvalue_compute(const Tensor& self, c10::SymInt k, int64_t dim, bool keepdim) {
  Reduction reduction("kthvalue", self, dim, keepdim);
  reduction.check_not_empty();
  check_k("kthvalue", k, 1, reduction.length());
  return select_elements(reduction, self, RankRule::Kth, /*ignore_nan=*/false, k);
}

Selection kthvalue_autograd(const Tensor& self, c10::SymInt k, int64_t dim, bool keepdim) {
  return differentiate_selection(self, dim, keepdim,
                                 [&] { return call_kthvalue(self, k, dim, keepdim); });
}

Selection kthvalue_vmap(const Tensor& self, c10::SymInt k, int64_t dim, bool keepdim) {
  return vmap_reduction("kthvalue", self, dim, keepdim, [&](const Tensor& x, int64_t d, bool keep) {
    return call_kthvalue(x, k, d, keep);
  });
}

// The results are sorted either way: an unspecified order would be a different one on each device.
Selection topk_compute(const Tensor& self, c10::SymInt k, int64_t dim, bool largest,
                       bool /*sorted*/) {
  Reduction reduction("topk", self, dim, /*keepdim=*/true);
  reduction.check_length_limit();
  check_k("topk", k, 0, reduction.length());
  // As in torch, a 0-dim input gives 0-dim results even for k = 0.
  const c10::SymInt kept = self.dim() == 0 ? 1 : k;
  c10::SymDimVector sizes = reduction.result_sizes();
  if (self.dim() > 0) sizes[wrap_dim("topk", dim, self.dim())] = kept;
  Tensor values = empty_on_device_of(self, sizes, self.scalar_type());
  Tensor indices = empty_on_device_of(self, sizes, at::kLong);
  if (reduction.has_work() && kept > 0) {
    const TopKProblem problem{
        .input = reduction.slices(kept.expect_int()),
        .k = kept.expect_int(),
        .largest = largest,
        .values = values.mutable_data_ptr(),
        .indices = indices.mutable_data_ptr<int64_t>(),
    };
    THOPS_RUN_KERNEL(topk, self.device(), problem);
  }
  return {std::move(values), std::move(indices)};
}

Selection topk_autograd(const Tensor& self, c10::SymInt k, int64_t dim, bool largest, bool sorted) {
  return differentiate_selection(self, dim, /*keepdim=*/true,
                                 [&] { return call_topk(self, k, dim, largest, sorted); });
}

Selection topk_vmap(const Tensor& self, c10::SymInt k, int64_t dim, bool largest, bool sorted) {
  return vmap_reduction("topk", self, dim, /*keepdim=*/true,
                        [&](const Tensor& x, int64_t d, bool keep) {
                          if (keep) return call_topk(x, k, d, largest, sorted);
                          check_k("topk", k, 0, 1);
                          const auto [values, indices] = call_topk(x, 1, d, largest, sorted);
                          return Selection(values.squeeze(d), indices.squeeze(d));
                        });
}

template <bool IgnoreNan>
void define_median(torch::Library& library) {
  const std::string name = kMedianName<IgnoreNan>;
  define_operator<median_compute<IgnoreNan>, median_autograd<IgnoreNan>, median_vmap<IgnoreNan>>(
      library,
      name + ".dim(Tensor self, int dim, bool keepdim=False) -> (Tensor values, Tensor indices)");
  define_composite<median_of_all<IgnoreNan>>(library, name + "(Tensor self) -> Tensor");
}

}  // namespace

Selection call_kthvalue(const Tensor& self, c10::SymInt k, int64_t dim, bool keepdim) {
  static const auto handle = find_operator<decltype(call_kthvalue)>("kthvalue");
  return handle.call(self, std::move(k), dim, keepdim);
}

Selection call_topk(const Tensor& self, c10::SymInt k, int64_t dim, bool largest, bool sorted) {
  static const auto handle = find_operator<decltype(call_topk)>("topk");
  return handle.call(self, std::move(k), dim, largest, sorted);
}

TORCH_LIBRARY_FRAGMENT(thops, library) {
  define_median<false>(library);
  define_median<true>(library);
  define_operator<kthvalue_compute, kthvalue_autograd, kthvalue_vmap>(
      library,
      "kthvalue(Tensor self, SymInt k, int dim=-1, bool keepdim=False) -> (Tensor values, Tensor "
      "indices)");
  define_operator<topk_compute, topk_autograd, topk_vmap>(
      library,
      "topk(Tensor self, SymInt k, int dim=-1, bool largest=True, bool sorted=True) -> "
      "(Tensor values, Tensor indices)");
}

}  // namespace ops

Tensor median(const Tensor& self) {
  return ops::median_of_all<false>(self);
}

Tensor nanmedian(const Tensor& self) {
  return ops::median_of_all<true>(self);
}

Selection median(const Tensor& self, int64_t dim, bool keepdim) {
  return ops::call_median<false>(self, dim, keepdim);
}

Selection nanmedian(const Tensor& self, int64_t dim, bool keepdim) {
  return ops::call_median<true>(self, dim, keepdim);
}

Selection kthvalue(const Tensor& self, int64_t k, int64_t dim, bool keepdim) {
  return ops::call_kthvalue(self, k, dim, keepdim);
}

Selection topk(const Tensor& self, int64_t k, int64_t dim, bool largest, bool sorted) {
  return ops::call_topk(self, k, dim, largest, sorted);
}

}  // namespace thops
