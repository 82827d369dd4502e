// Scans and folds. Those that round are routed only with `sums`.
#include <ATen/ops/cummax_ops.h>
#include <ATen/ops/cummin_ops.h>
#include <ATen/ops/cumprod_ops.h>
#include <ATen/ops/cumsum_ops.h>
#include <ATen/ops/mean_ops.h>
#include <ATen/ops/std_ops.h>
#include <ATen/ops/sum_ops.h>
#include <ATen/ops/var_ops.h>

#include "ops/accelerate/gains.h"
#include "ops/accelerate/routes.h"
#include "ops/support/checks.h"
#include "thops/folds.h"
#include "thops/scans.h"

namespace thops::ops {
namespace {

using at::Tensor;
using c10::DispatchKeySet;
using WantedDType = std::optional<at::ScalarType>;

template <class Aten, Tensor (*Ours)(const Tensor&, int64_t, WantedDType, bool, bool)>
Tensor route_running_total(DispatchKeySet keys, const Tensor& self, int64_t dim,
                           WantedDType dtype) {
  const std::optional<DType> result =
      kernel_dtype(dtype.value_or(self.is_floating_point() ? self.scalar_type() : at::kLong));
  const bool is_exact =
      result && (result == DType::UInt8 || (!is_floating(*result) && !is_unsigned(*result)));
  const int64_t length = length_if_ours(self, dim, /*takes_bool=*/true);
  if (length != 0 && (is_exact ? exact_total_gains(self, length, dim)
                               : result && is_floating(*result) && routes_sums()))
    return Ours(self, dim, dtype, /*reverse=*/false, /*exclusive=*/false);
  return Aten::redispatch(below(keys), self, dim, dtype);
}

template <class Aten, std::tuple<Tensor, Tensor> (*Ours)(const Tensor&, int64_t)>
std::tuple<Tensor, Tensor> route_running_extremum(DispatchKeySet keys, const Tensor& self,
                                                  int64_t dim) {
  const int64_t length = length_if_ours(self, dim, /*takes_bool=*/true);
  if (length != 0 && running_extremum_gains(self, length, dim)) return Ours(self, dim);
  return Aten::redispatch(below(keys), self, dim);
}

template <class Aten, Tensor (*Ours)(const Tensor&, at::OptionalIntArrayRef, bool, WantedDType)>
Tensor route_sum(DispatchKeySet keys, const Tensor& self, at::OptionalIntArrayRef dims,
                 bool keepdim, WantedDType dtype) {
  const std::optional<DType> result = kernel_dtype(dtype.value_or(self.scalar_type()));
  if (result && is_floating(*result) && fold_length_if_ours(self, dims) != 0)
    return Ours(self, dims, keepdim, dtype);
  return Aten::redispatch(below(keys), self, dims, keepdim, dtype);
}

// ATen warns where there are no degrees of freedom.
template <class Aten, Tensor (*Ours)(const Tensor&, at::OptionalIntArrayRef,
                                     const std::optional<at::Scalar>&, bool)>
Tensor route_spread(DispatchKeySet keys, const Tensor& self, at::OptionalIntArrayRef dims,
                    const std::optional<at::Scalar>& correction, bool keepdim) {
  const int64_t length = fold_length_if_ours(self, dims);
  const at::Scalar lost = correction.value_or(1);
  if (length != 0 && !lost.isComplex() && static_cast<double>(length) > lost.toDouble())
    return Ours(self, dims, correction, keepdim);
  return Aten::redispatch(below(keys), self, dims, correction, keepdim);
}

}  // namespace

void route_totals(torch::Library& aten) {
  namespace op = at::_ops;
  add_route(aten, "cumsum", TORCH_FN((route_running_total<op::cumsum, thops::cumsum>)));
  add_route(aten, "cumprod", TORCH_FN((route_running_total<op::cumprod, thops::cumprod>)));
  add_route(aten, "cummax", TORCH_FN((route_running_extremum<op::cummax, thops::cummax>)));
  add_route(aten, "cummin", TORCH_FN((route_running_extremum<op::cummin, thops::cummin>)));
  add_route(aten, "sum.dim_IntList", TORCH_FN((route_sum<op::sum_dim_IntList, thops::sum>)));
  add_route(aten, "mean.dim", TORCH_FN((route_sum<op::mean_dim, thops::mean>)));
  add_route(aten, "var.correction", TORCH_FN((route_spread<op::var_correction, thops::var>)));
  add_route(aten, "std.correction", TORCH_FN((route_spread<op::std_correction, thops::std>)));
}

}  // namespace thops::ops
