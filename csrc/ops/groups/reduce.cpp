// group_reduce, group_quantile and group_softmax, for an index and for the parts of a Groups.
#include <ATen/TensorOperators.h>
#include <c10/core/DefaultDtype.h>

#include "ops/groups/picks.h"
#include "ops/groups/totals.h"
#include "ops/support/checks.h"
#include "ops/support/fractions.h"
#include "thops/groups.h"

namespace thops {

using at::Tensor;

namespace ops {
namespace {

using Count = std::optional<c10::SymInt>;

Tensor reduce_groups(const Tensor& self, const Grouping& groups, std::string_view reduce,
                     const at::Scalar& correction) {
  if (reduce == "sum") return total(self, groups, {GroupFold::Sum});
  if (reduce == "mean") return total(self, groups, {GroupFold::Mean});
  if (reduce == "var") return total(self, groups, {GroupFold::Variance, correction});
  if (reduce == "std") return total(self, groups, {GroupFold::Deviation, correction});
  if (reduce == "logsumexp") {
    const bool is_float = is_floating(real_dtype("group_reduce", self));
    return total(is_float ? self : self.to(c10::get_default_dtype_as_scalartype()), groups,
                 {GroupFold::LogSumExp});
  }
  if (reduce == "min") return std::get<0>(pick(self, groups, Pick::Min, false));
  if (reduce == "max") return std::get<0>(pick(self, groups, Pick::Max, false));
  if (reduce == "argmin") return std::get<1>(pick(self.detach(), groups, Pick::Min, true));
  if (reduce == "argmax") return std::get<1>(pick(self.detach(), groups, Pick::Max, true));
  if (reduce == "median") return std::get<0>(pick(self, groups, Pick::Median, false));
  if (reduce == "mode") return std::get<0>(pick(self, groups, Pick::Mode, false));
  TORCH_CHECK(reduce == "count", "thops::group_reduce(): reduce is '", reduce,
              "', but must be one of sum, mean, var, std, min, max, argmin, argmax, logsumexp, "
              "count, median or mode");
  real_dtype("group_reduce", self);
  // Adding ones checks the groups as any other reduction does.
  const Tensor ones = self.new_ones({}, at::kBool).expand_symint(self.sym_size(groups.dim));
  Grouping of_list = groups;
  of_list.dim = 0;
  Tensor sizes = total(ones, of_list, {GroupFold::Sum});
  for (int64_t inner = groups.dim + 1; inner < self.dim(); ++inner) sizes = sizes.unsqueeze(-1);
  return sizes.expand_symint(groups.result_sizes(self)).contiguous();
}

Tensor reduce_by_index(const Tensor& self, const Tensor& groups, std::string_view reduce,
                       int64_t dim, Count count, const at::Scalar& correction) {
  return reduce_groups(self,
                       Grouping::of_index("group_reduce", self, dim, groups, std::move(count)),
                       reduce, correction);
}

Tensor reduce_by_plan(const Tensor& self, const OptionalTensor& index, const OptionalTensor& order,
                      const Tensor& offsets, std::string_view reduce, int64_t dim,
                      const at::Scalar& correction) {
  return reduce_groups(self, Grouping::of_plan("group_reduce", self, dim, index, order, offsets),
                       reduce, correction);
}

// `Q` is the q of one overload: a tensor, a number or a list.
template <class Q>
Tensor shaped_quantiles(const Tensor& self, const Grouping& groups, Q q,
                        std::string_view interpolation) {
  if constexpr (std::is_same_v<Q, const Tensor&>) {
    const Tensor values =
        quantiles_of_groups(self, groups, fractions_of("group_quantile", q), {}, interpolation);
    return q.dim() == 0 ? values.squeeze(0) : values;
  } else {
    const Tensor values = quantiles_of_groups(self, groups, std::nullopt, q, interpolation);
    return std::is_same_v<Q, double> ? values.squeeze(0) : values;
  }
}

template <class Q>
Tensor quantile_by_index(const Tensor& self, const Tensor& groups, Q q, int64_t dim, Count count,
                         std::string_view interpolation) {
  return shaped_quantiles<Q>(
      self, Grouping::of_index("group_quantile", self, dim, groups, std::move(count)), q,
      interpolation);
}

template <class Q>
Tensor quantile_by_plan(const Tensor& self, const OptionalTensor& index,
                        const OptionalTensor& order, const Tensor& offsets, Q q, int64_t dim,
                        std::string_view interpolation) {
  return shaped_quantiles<Q>(self,
                             Grouping::of_plan("group_quantile", self, dim, index, order, offsets),
                             q, interpolation);
}

Tensor softmax_of_groups(const Tensor& self, const Grouping& groups) {
  check_floats("group_softmax", "input", self.scalar_type());
  const Tensor terms = exponentials(self, groups).first;
  const Tensor totals =
      spread(total(terms, groups, {GroupFold::Sum}), groups, self.sym_size(groups.dim));
  return (terms / totals).to(self.scalar_type()).contiguous();
}

Tensor softmax_by_index(const Tensor& self, const Tensor& groups, int64_t dim, Count count) {
  return softmax_of_groups(
      self, Grouping::of_index("group_softmax", self, dim, groups, std::move(count)).planned());
}

Tensor softmax_by_plan(const Tensor& self, const OptionalTensor& index, const OptionalTensor& order,
                       const Tensor& offsets, int64_t dim) {
  return softmax_of_groups(self,
                           Grouping::of_plan("group_softmax", self, dim, index, order, offsets));
}

#define THOPS_PLAN "Tensor self, Tensor? index, Tensor? order, Tensor offsets"
#define THOPS_BY_INDEX "int dim=0, *, SymInt? count=None, str interpolation='linear') -> Tensor"
#define THOPS_BY_PLAN "int dim=0, *, str interpolation='linear') -> Tensor"

constexpr Operator<reduce_by_index> kReduce(
    "group_reduce(Tensor self, Tensor groups, str reduce, int dim=0, *, SymInt? count=None, "
    "Scalar correction=1) -> Tensor");
constexpr Operator<reduce_by_plan> kPlannedReduce(
    "group_reduce.planned(" THOPS_PLAN
    ", str reduce, int dim=0, *, Scalar correction=1) -> Tensor");
constexpr Operator<quantile_by_index<at::ArrayRef<double>>> kQuantile(
    "group_quantile.list(Tensor self, Tensor groups, float[] q, " THOPS_BY_INDEX);
constexpr Operator<quantile_by_plan<at::ArrayRef<double>>> kPlannedQuantile(
    "group_quantile.planned_list(" THOPS_PLAN ", float[] q, " THOPS_BY_PLAN);
constexpr Operator<softmax_by_index> kSoftmax(
    "group_softmax(Tensor self, Tensor groups, int dim=0, *, SymInt? count=None) -> Tensor");
constexpr Operator<softmax_by_plan> kPlannedSoftmax("group_softmax.planned(" THOPS_PLAN
                                                    ", int dim=0) -> Tensor");

}  // namespace

TORCH_LIBRARY_FRAGMENT(thops, library) {
  kReduce.define_composite(library);
  kPlannedReduce.define_composite(library);
  define_composite(library, "group_quantile(Tensor self, Tensor groups, Tensor q, " THOPS_BY_INDEX,
                   quantile_by_index<const Tensor&>);
  define_composite(library,
                   "group_quantile.scalar(Tensor self, Tensor groups, float q, " THOPS_BY_INDEX,
                   quantile_by_index<double>);
  kQuantile.define_composite(library);
  define_composite(library, "group_quantile.planned(" THOPS_PLAN ", Tensor q, " THOPS_BY_PLAN,
                   quantile_by_plan<const Tensor&>);
  define_composite(library, "group_quantile.planned_scalar(" THOPS_PLAN ", float q, " THOPS_BY_PLAN,
                   quantile_by_plan<double>);
  kPlannedQuantile.define_composite(library);
  kSoftmax.define_composite(library);
  kPlannedSoftmax.define_composite(library);
}

}  // namespace ops

Tensor group_reduce(const Tensor& self, const Tensor& groups, std::string_view reduce, int64_t dim,
                    std::optional<int64_t> count, const at::Scalar& correction) {
  return ops::kReduce(self, groups, reduce, dim, count, correction);
}

Tensor group_reduce(const Tensor& self, const Groups& groups, std::string_view reduce, int64_t dim,
                    const at::Scalar& correction) {
  return ops::kPlannedReduce(self, groups.index(), groups.order(), groups.offsets(), reduce, dim,
                             correction);
}

Tensor group_quantile(const Tensor& self, const Tensor& groups, at::ArrayRef<double> q, int64_t dim,
                      std::optional<int64_t> count, std::string_view interpolation) {
  return ops::kQuantile(self, groups, q, dim, count, interpolation);
}

Tensor group_quantile(const Tensor& self, const Groups& groups, at::ArrayRef<double> q, int64_t dim,
                      std::string_view interpolation) {
  return ops::kPlannedQuantile(self, groups.index(), groups.order(), groups.offsets(), q, dim,
                               interpolation);
}

Tensor group_softmax(const Tensor& self, const Tensor& groups, int64_t dim,
                     std::optional<int64_t> count) {
  return ops::kSoftmax(self, groups, dim, count);
}

Tensor group_softmax(const Tensor& self, const Groups& groups, int64_t dim) {
  return ops::kPlannedSoftmax(self, groups.index(), groups.order(), groups.offsets(), dim);
}

}  // namespace thops
