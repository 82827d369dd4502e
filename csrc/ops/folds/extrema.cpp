// min, max, amin, amax, argmin and argmax: the folds that pick an element.
#include "ops/folds/derivatives.h"
#include "ops/folds/fold.h"
#include "ops/support/reduction_rules.h"
#include "thops/folds.h"

namespace thops {

using at::Tensor;
using Selection = std::tuple<Tensor, Tensor>;

namespace ops {
namespace {

using Dims = at::IntArrayRef;

enum Wanted { kValues = 1, kIndices = 2, kBoth = kValues | kIndices };

Selection find_extremes(FoldKind kind, const char* op, const Tensor& self, Dims dim, bool keepdim,
                        Wanted wanted) {
  Reduction reduction(op, self, dim, keepdim);
  reduction.check_not_empty();
  Tensor values = (wanted & kValues) != 0 ? reduction.empty_result(self.scalar_type()) : Tensor();
  Tensor indices = (wanted & kIndices) != 0 ? reduction.empty_result(at::kLong) : Tensor();
  run_fold(reduction, self.device(), kind, [&](FoldProblem& problem) {
    if (values.defined()) problem.values = values.mutable_data_ptr();
    if (indices.defined()) problem.indices = indices.mutable_data_ptr<int64_t>();
  });
  return {std::move(values), std::move(indices)};
}

void check_has_elements(const char* op, const Tensor& self) {
  TORCH_CHECK(TORCH_GUARD_OR_TRUE(self.sym_numel().sym_ne(0)), "thops::", op,
              "(): input is empty, but must have an element when no dim is given");
}

template <FoldKind Kind>
Tensor of_all_compute(const Tensor& self) {
  const char* op = Kind == FoldKind::Min ? "min" : "max";
  check_has_elements(op, self);
  return std::get<0>(find_extremes(Kind, op, self, {}, /*keepdim=*/false, kValues));
}

template <FoldKind Kind, class Dim>
Selection pair_compute(const Tensor& self, Dim dim, bool keepdim) {
  return find_extremes(Kind, Kind == FoldKind::Min ? "min" : "max", self, dim, keepdim, kBoth);
}

template <FoldKind Kind>
Tensor index_through_compute(const Tensor& self, Dims dim, bool keepdim) {
  const char* op = Kind == FoldKind::Min ? "argmin" : "argmax";
  return std::get<1>(find_extremes(Kind, op, self, dim, keepdim, kIndices));
}

template <FoldKind Kind>
Tensor index_compute(const Tensor& self, std::optional<int64_t> dim, bool keepdim) {
  return index_through_compute<Kind>(self, dim ? Dims(*dim) : Dims(), keepdim);
}

template <FoldKind Kind>
Tensor value_compute(const Tensor& self, Dims dim, bool keepdim) {
  const char* op = Kind == FoldKind::Min ? "amin" : "amax";
  if (dim.empty()) check_has_elements(op, self);
  return std::get<0>(find_extremes(Kind, op, self, dim, keepdim, kValues));
}

constexpr Operator<of_all_compute<FoldKind::Min>> kMinOfAll("min(Tensor self) -> Tensor");
constexpr Operator<pair_compute<FoldKind::Min, int64_t>> kMin(
    "min.dim(Tensor self, int dim, bool keepdim=False) -> (Tensor values, Tensor indices)");
constexpr Operator<pair_compute<FoldKind::Min, Dims>> kMinThrough(
    "min.dims(Tensor self, int[] dim, bool keepdim=False) -> (Tensor values, Tensor indices)");
constexpr Operator<index_compute<FoldKind::Min>> kArgMin(
    "argmin(Tensor self, int? dim=None, bool keepdim=False) -> Tensor");
constexpr Operator<index_through_compute<FoldKind::Min>> kArgMinThrough(
    "argmin.dims(Tensor self, int[] dim, bool keepdim=False) -> Tensor");
constexpr Operator<value_compute<FoldKind::Min>> kAMin(
    "amin(Tensor self, int[1] dim=[], bool keepdim=False) -> Tensor");

constexpr Operator<of_all_compute<FoldKind::Max>> kMaxOfAll("max(Tensor self) -> Tensor");
constexpr Operator<pair_compute<FoldKind::Max, int64_t>> kMax(
    "max.dim(Tensor self, int dim, bool keepdim=False) -> (Tensor values, Tensor indices)");
constexpr Operator<pair_compute<FoldKind::Max, Dims>> kMaxThrough(
    "max.dims(Tensor self, int[] dim, bool keepdim=False) -> (Tensor values, Tensor indices)");
constexpr Operator<index_compute<FoldKind::Max>> kArgMax(
    "argmax(Tensor self, int? dim=None, bool keepdim=False) -> Tensor");
constexpr Operator<index_through_compute<FoldKind::Max>> kArgMaxThrough(
    "argmax.dims(Tensor self, int[] dim, bool keepdim=False) -> Tensor");
constexpr Operator<value_compute<FoldKind::Max>> kAMax(
    "amax(Tensor self, int[1] dim=[], bool keepdim=False) -> Tensor");

template <const auto& OfAll, const auto& Along>
Tensor of_all_autograd(const Tensor& self) {
  if (!wants_derivative(self)) return below_autograd([&] { return OfAll(self); });
  check_has_elements(OfAll.name(), self);
  // A DTensor cannot be flattened through a sharded dim. Going from the last dim to the first finds
  // the same element.
  const bool is_subclass = self.key_set().has(c10::DispatchKey::Python);
  Tensor rest = is_subclass && self.dim() > 0 ? self : self.reshape(-1);
  while (rest.dim() > 0) rest = std::get<0>(Along(rest, -1, /*keepdim=*/false));
  return rest;
}

template <const auto& OfAll, const auto& Along>
Tensor of_all_vmap(const Tensor& self) {
  const VmapInput batch(self);
  if (!batch.is_batched()) return OfAll(self);
  check_has_elements(OfAll.name(), self);
  return batch.wrap(std::get<0>(Along(batch.flat(), 1, /*keepdim=*/false)));
}

template <const auto& Through, const auto& Along>
Selection through_autograd(const Tensor& self, Dims dim, bool keepdim) {
  if (!wants_derivative(self)) return below_autograd([&] { return Through(self, dim, keepdim); });
  const MergedDims merged(Through.name(), self, dim, keepdim);
  return merged.restore(Along(merged.input(), -1, /*keepdim=*/false));
}

template <const auto& Index>
Tensor index_vmap(const Tensor& self, std::optional<int64_t> dim, bool keepdim) {
  if (dim) return vmap_reduction(Index.name(), self, *dim, keepdim, Index);
  const VmapInput batch(self);
  if (!batch.is_batched()) return Index(self, dim, keepdim);
  Tensor result = Index(batch.flat(), 1, /*keepdim=*/false);
  while (keepdim && result.dim() <= self.dim()) result = result.unsqueeze(-1);
  return batch.wrap(result);
}

template <const auto& Value>
Tensor value_autograd(const Tensor& self, Dims dim, bool keepdim) {
  Tensor result = below_autograd([&] { return Value(self, dim, keepdim); });
  if (!wants_derivative(self)) return result;
  attach_fold_derivatives(result, "ThopsExtremumBackward", self, {self, dim, keepdim},
                          weigh_extremum);
  return result;
}

template <const auto& Along, const auto& OfAll, const auto& Through, const auto& Index,
          const auto& IndexThrough, const auto& Value>
void define_extreme(torch::Library& library) {
  define_selection<Along>(library);
  OfAll.define_kernel(library, of_all_autograd<OfAll, Along>, of_all_vmap<OfAll, Along>);
  Index.define_kernel(library, ReductionRules<Index>::no_derivative, index_vmap<Index>);
  define_reduction<Through>(library, through_autograd<Through, Along>);
  define_reduction<IndexThrough>(library, ReductionRules<IndexThrough>::no_derivative);
  define_reduction<Value>(library, value_autograd<Value>);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(thops, library) {
  define_extreme<kMin, kMinOfAll, kMinThrough, kArgMin, kArgMinThrough, kAMin>(library);
  define_extreme<kMax, kMaxOfAll, kMaxThrough, kArgMax, kArgMaxThrough, kAMax>(library);
}

}  // namespace ops

Tensor min(const Tensor& self) {
  return ops::kMinOfAll(self);
}

Tensor max(const Tensor& self) {
  return ops::kMaxOfAll(self);
}

Selection min(const Tensor& self, int64_t dim, bool keepdim) {
  return ops::kMin(self, dim, keepdim);
}

Selection max(const Tensor& self, int64_t dim, bool keepdim) {
  return ops::kMax(self, dim, keepdim);
}

Tensor argmin(const Tensor& self, std::optional<int64_t> dim, bool keepdim) {
  return ops::kArgMin(self, dim, keepdim);
}

Tensor argmax(const Tensor& self, std::optional<int64_t> dim, bool keepdim) {
  return ops::kArgMax(self, dim, keepdim);
}

Selection min(const Tensor& self, at::IntArrayRef dim, bool keepdim) {
  return ops::kMinThrough(self, dim, keepdim);
}

template <class>
Tensor argmin(const Tensor& self, at::IntArrayRef dim, bool keepdim) {
  return ops::kArgMinThrough(self, dim, keepdim);
}
template Tensor argmin<>(const Tensor&, at::IntArrayRef, bool);

Tensor amin(const Tensor& self, at::IntArrayRef dim, bool keepdim) {
  return ops::kAMin(self, dim, keepdim);
}

Selection max(const Tensor& self, at::IntArrayRef dim, bool keepdim) {
  return ops::kMaxThrough(self, dim, keepdim);
}

template <class>
Tensor argmax(const Tensor& self, at::IntArrayRef dim, bool keepdim) {
  return ops::kArgMaxThrough(self, dim, keepdim);
}
template Tensor argmax<>(const Tensor&, at::IntArrayRef, bool);

Tensor amax(const Tensor& self, at::IntArrayRef dim, bool keepdim) {
  return ops::kAMax(self, dim, keepdim);
}

}  // namespace thops
