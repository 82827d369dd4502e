// median, nanmedian, kthvalue and topk: the order statistics that return elements and their
// indices.
#include "core/selection/select.h"

#include "core/selection/topk.h"
#include "ops/support/checks.h"
#include "ops/support/device.h"
#include "ops/support/reduction.h"
#include "ops/support/reduction_rules.h"
#include "thops/order_statistics.h"

namespace thops {

using at::Tensor;
using Selection = std::tuple<Tensor, Tensor>;

namespace ops {
namespace {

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
    run_kernel(self.device(), problem);
  }
  return {std::move(values), std::move(indices)};
}

void check_k(const char* op, const c10::SymInt& k, int64_t lowest, const c10::SymInt& length) {
  TORCH_SYM_CHECK(k.sym_ge(lowest).sym_and(k.sym_le(length)), "thops::", op, "(): k is ", k,
                  ", but must be in [", lowest, ", ", length, "], the size of dim");
}

template <bool IgnoreNan>
Selection median_compute(const Tensor& self, int64_t dim, bool keepdim) {
  Reduction reduction(IgnoreNan ? "nanmedian" : "median", self, dim, keepdim);
  reduction.check_not_empty();
  return select_elements(reduction, self, RankRule::Median, IgnoreNan, 1);
}

Selection kthvalue_compute(const Tensor& self, c10::SymInt k, int64_t dim, bool keepdim) {
  Reduction reduction("kthvalue", self, dim, keepdim);
  reduction.check_not_empty();
  check_k("kthvalue", k, 1, reduction.length());
  return select_elements(reduction, self, RankRule::Kth, /*ignore_nan=*/false, k);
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
    run_kernel(self.device(), problem);
  }
  return {std::move(values), std::move(indices)};
}

constexpr Operator<median_compute<false>> kMedian(
    "median.dim(Tensor self, int dim, bool keepdim=False) -> (Tensor values, Tensor indices)");
constexpr Operator<median_compute<true>> kNanMedian(
    "nanmedian.dim(Tensor self, int dim, bool keepdim=False) -> (Tensor values, Tensor indices)");
constexpr Operator<kthvalue_compute> kKthValue(
    "kthvalue(Tensor self, SymInt k, int dim=-1, bool keepdim=False) -> "
    "(Tensor values, Tensor indices)");
constexpr Operator<topk_compute> kTopK(
    "topk(Tensor self, SymInt k, int dim=-1, bool largest=True, bool sorted=True) -> "
    "(Tensor values, Tensor indices)");

Selection topk_autograd(const Tensor& self, c10::SymInt k, int64_t dim, bool largest, bool sorted) {
  return differentiate_selection(self, dim, /*keepdim=*/true,
                                 [&] { return kTopK(self, k, dim, largest, sorted); });
}

Selection topk_vmap(const Tensor& self, c10::SymInt k, int64_t dim, bool largest, bool sorted) {
  return vmap_reduction("topk", self, dim, /*keepdim=*/true,
                        [&](const Tensor& x, int64_t d, bool keep) {
                          if (keep) return kTopK(x, k, d, largest, sorted);
                          check_k("topk", k, 0, 1);
                          const auto [values, indices] = kTopK(x, 1, d, largest, sorted);
                          return Selection(values.squeeze(d), indices.squeeze(d));
                        });
}

template <const auto& Median>
Tensor median_of_all(const Tensor& self) {
  if (TORCH_GUARD_OR_TRUE(self.sym_numel().sym_ne(0)))
    return std::get<0>(Median(self.reshape(-1), 0, /*keepdim=*/false));
  TORCH_CHECK(is_floating(real_dtype(Median.name(), self)), "thops::", Median.name(),
              "(): input is empty, and its dtype ", self.scalar_type(), " has no NaN to return");
  return self.mean();  // NaN, in the autograd graph
}

template <const auto& Median>
Selection median_through(const Tensor& self, at::IntArrayRef dim, bool keepdim) {
  const MergedDims merged(Median.name(), self, dim, keepdim);
  return merged.restore(Median(merged.input(), -1, /*keepdim=*/false));
}

Selection kthvalue_through(const Tensor& self, c10::SymInt k, at::IntArrayRef dim, bool keepdim) {
  const MergedDims merged("kthvalue", self, dim, keepdim);
  return merged.restore(kKthValue(merged.input(), std::move(k), -1, /*keepdim=*/false));
}

Selection topk_through(const Tensor& self, c10::SymInt k, at::IntArrayRef dim, bool largest,
                       bool sorted) {
  const MergedDims merged("topk", self, dim, /*keepdim=*/false);
  const auto [values, indices] =
      kTopK(self.dim() == 0 ? self : merged.input(), std::move(k), -1, largest, sorted);
  return {values.movedim(-1, merged.first_dim()).contiguous(),
          indices.movedim(-1, merged.first_dim()).contiguous()};
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(thops, library) {
  define_selection<kMedian>(library);
  define_selection<kNanMedian>(library);
  define_selection<kKthValue>(library);
  kTopK.define_kernel(library, topk_autograd, topk_vmap);
  define_composite(library, "median(Tensor self) -> Tensor", median_of_all<kMedian>);
  define_composite(library, "nanmedian(Tensor self) -> Tensor", median_of_all<kNanMedian>);
  define_composite(
      library,
      "median.dims(Tensor self, int[] dim, bool keepdim=False) -> (Tensor values, Tensor indices)",
      median_through<kMedian>);
  define_composite(library,
                   "nanmedian.dims(Tensor self, int[] dim, bool keepdim=False) -> "
                   "(Tensor values, Tensor indices)",
                   median_through<kNanMedian>);
  define_composite(library,
                   "kthvalue.dims(Tensor self, SymInt k, int[] dim, bool keepdim=False) -> "
                   "(Tensor values, Tensor indices)",
                   kthvalue_through);
  define_composite(
      library,
      "topk.dims(Tensor self, SymInt k, int[] dim, bool largest=True, bool sorted=True) -> "
      "(Tensor values, Tensor indices)",
      topk_through);
}

}  // namespace ops

Tensor median(const Tensor& self) {
  return ops::median_of_all<ops::kMedian>(self);
}

Selection median(const Tensor& self, int64_t dim, bool keepdim) {
  return ops::kMedian(self, dim, keepdim);
}

Selection median(const Tensor& self, at::IntArrayRef dim, bool keepdim) {
  return ops::median_through<ops::kMedian>(self, dim, keepdim);
}

Tensor nanmedian(const Tensor& self) {
  return ops::median_of_all<ops::kNanMedian>(self);
}

Selection nanmedian(const Tensor& self, int64_t dim, bool keepdim) {
  return ops::kNanMedian(self, dim, keepdim);
}

Selection nanmedian(const Tensor& self, at::IntArrayRef dim, bool keepdim) {
  return ops::median_through<ops::kNanMedian>(self, dim, keepdim);
}

Selection kthvalue(const Tensor& self, int64_t k, int64_t dim, bool keepdim) {
  return ops::kKthValue(self, k, dim, keepdim);
}

Selection topk(const Tensor& self, int64_t k, int64_t dim, bool largest, bool sorted) {
  return ops::kTopK(self, k, dim, largest, sorted);
}

Selection kthvalue(const Tensor& self, int64_t k, at::IntArrayRef dim, bool keepdim) {
  return ops::kthvalue_through(self, k, dim, keepdim);
}

Selection topk(const Tensor& self, int64_t k, at::IntArrayRef dim, bool largest, bool sorted) {
  return ops::topk_through(self, k, dim, largest, sorted);
}

}  // namespace thops
