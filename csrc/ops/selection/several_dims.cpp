// The order statistics through several dims: each merges those, and calls its form for one dim.
#include "ops/selection/select.h"
#include "ops/support/reduction.h"
#include "ops/support/registration.h"
#include "thops/order_statistics.h"

namespace thops {

using at::Tensor;
using Dims = at::IntArrayRef;
using Selection = std::tuple<Tensor, Tensor>;
using ops::MergedDims;

Selection mode(const Tensor& self, Dims dim, bool keepdim) {
  const MergedDims merged("mode", self, dim, keepdim);
  return merged.restore(thops::mode(merged.input(), -1));
}

std::tuple<Tensor, Tensor, Tensor> mode_counts(const Tensor& self, Dims dim, bool keepdim,
                                               bool ignore_nan) {
  const MergedDims merged("mode_counts", self, dim, keepdim);
  return merged.restore(mode_counts(merged.input(), -1, /*keepdim=*/false, ignore_nan));
}

Selection median(const Tensor& self, Dims dim, bool keepdim) {
  const MergedDims merged("median", self, dim, keepdim);
  return merged.restore(thops::median(merged.input(), -1));
}

Selection nanmedian(const Tensor& self, Dims dim, bool keepdim) {
  const MergedDims merged("nanmedian", self, dim, keepdim);
  return merged.restore(thops::nanmedian(merged.input(), -1));
}

namespace ops {
namespace {

Selection kthvalue_through(const Tensor& self, c10::SymInt k, Dims dim, bool keepdim) {
  const MergedDims merged("kthvalue", self, dim, keepdim);
  return merged.restore(call_kthvalue(merged.input(), std::move(k), -1, /*keepdim=*/false));
}

Selection topk_through(const Tensor& self, c10::SymInt k, Dims dim, bool largest, bool sorted) {
  const MergedDims merged("topk", self, dim, /*keepdim=*/false);
  const auto [values, indices] =
      call_topk(self.dim() == 0 ? self : merged.input(), std::move(k), -1, largest, sorted);
  return {values.movedim(-1, merged.first_dim()).contiguous(),
          indices.movedim(-1, merged.first_dim()).contiguous()};
}

template <bool IgnoreNan, class Q>
Tensor quantile_through(const Tensor& self, Q q, Dims dim, bool keepdim,
                        std::string_view interpolation) {
  const MergedDims merged(IgnoreNan ? "nanquantile" : "quantile", self, dim, keepdim);
  return merged.restore(IgnoreNan ? thops::nanquantile(merged.input(), q, -1, false, interpolation)
                                  : thops::quantile(merged.input(), q, -1, false, interpolation));
}

template <bool IgnoreNan>
void define_quantile(torch::Library& library) {
  const std::string name = IgnoreNan ? "nanquantile" : "quantile";
  const std::string rest =
      " q, int[] dim, bool keepdim=False, *, str interpolation='linear') -> Tensor";
  define_composite<quantile_through<IgnoreNan, const Tensor&>>(
      library, name + ".dims(Tensor self, Tensor" + rest);
  define_composite<quantile_through<IgnoreNan, double>>(
      library, name + ".scalar_dims(Tensor self, float" + rest);
  define_composite<quantile_through<IgnoreNan, at::ArrayRef<double>>>(
      library, name + ".list_dims(Tensor self, float[]" + rest);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(thops, library) {
  using Through = Selection (*)(const Tensor&, Dims, bool);
  using CountsThrough = std::tuple<Tensor, Tensor, Tensor> (*)(const Tensor&, Dims, bool, bool);
  define_composite<static_cast<Through>(thops::mode)>(
      library,
      "mode.dims(Tensor self, int[] dim, bool keepdim=False) -> (Tensor values, Tensor indices)");
  define_composite<static_cast<CountsThrough>(mode_counts)>(
      library,
      "mode_counts.dims(Tensor self, int[] dim, bool keepdim=False, *, bool ignore_nan=False) -> "
      "(Tensor values, Tensor indices, Tensor counts)");
  define_composite<static_cast<Through>(thops::median)>(
      library,
      "median.dims(Tensor self, int[] dim, bool keepdim=False) -> (Tensor values, Tensor indices)");
  define_composite<static_cast<Through>(thops::nanmedian)>(
      library,
      "nanmedian.dims(Tensor self, int[] dim, bool keepdim=False) -> "
      "(Tensor values, Tensor indices)");
  define_composite<kthvalue_through>(
      library,
      "kthvalue.dims(Tensor self, SymInt k, int[] dim, bool keepdim=False) -> "
      "(Tensor values, Tensor indices)");
  define_composite<topk_through>(
      library,
      "topk.dims(Tensor self, SymInt k, int[] dim, bool largest=True, bool sorted=True) -> "
      "(Tensor values, Tensor indices)");
  define_quantile<false>(library);
  define_quantile<true>(library);
}

}  // namespace ops

Selection kthvalue(const Tensor& self, int64_t k, Dims dim, bool keepdim) {
  return ops::kthvalue_through(self, k, dim, keepdim);
}

Selection topk(const Tensor& self, int64_t k, Dims dim, bool largest, bool sorted) {
  return ops::topk_through(self, k, dim, largest, sorted);
}

#define THOPS_DEFINE_QUANTILE(name, ignore_nan, Q)                                               \
  template <class>                                                                               \
  Tensor name(const Tensor& self, Q q, Dims dim, bool keepdim, std::string_view interpolation) { \
    return ops::quantile_through<ignore_nan, Q>(self, q, dim, keepdim, interpolation);           \
  }                                                                                              \
  template Tensor name<>(const Tensor&, Q, Dims, bool, std::string_view);

THOPS_DEFINE_QUANTILE(quantile, false, const Tensor&)
THOPS_DEFINE_QUANTILE(quantile, false, double)
THOPS_DEFINE_QUANTILE(quantile, false, at::ArrayRef<double>)
THOPS_DEFINE_QUANTILE(nanquantile, true, const Tensor&)
THOPS_DEFINE_QUANTILE(nanquantile, true, double)
THOPS_DEFINE_QUANTILE(nanquantile, true, at::ArrayRef<double>)

}  // namespace thops
