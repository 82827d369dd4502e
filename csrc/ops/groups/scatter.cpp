// index_add, scatter_add and scatter_reduce.
#include "ops/groups/scatter.h"

#include <ATen/TensorOperators.h>
#include <ATen/TensorSubclassLikeUtils.h>

#include "ops/support/checks.h"
#include "thops/groups.h"

namespace thops {

using at::Tensor;

namespace ops {
namespace {

Tensor with_a_dim(const Tensor& tensor) {
  return tensor.dim() == 0 ? tensor.unsqueeze(0) : tensor;
}

// Where each element goes in the flattened input. A stray stays out of range.
Tensor flat_targets(const char* op, const Tensor& self, int64_t dim, const Tensor& index) {
  const at::Scalar size(self.sym_size(dim));
  const Tensor is_stray = (index < 0) | (index >= size);
  if (index.is_cpu() && !at::isTensorSubclassLike(index)) {
    TORCH_CHECK_INDEX(!is_stray.any().item<bool>(), "thops::", op, "(): index ",
                      index.masked_select(is_stray)[0].item<int64_t>(), " is out of range for dim ",
                      dim, " of size ", self.size(dim));
  }
  Tensor others = index.new_zeros({}, at::kLong);
  c10::SymInt stride = 1;
  c10::SymInt own_stride;
  for (int64_t each = self.dim() - 1; each >= 0; stride *= self.sym_size(each--)) {
    if (each == dim) own_stride = stride;
    // Unlike arange, this gives a tensor of the index's own kind, such as a DTensor.
    Tensor steps =
        index.new_ones_symint(each == dim ? 1 : index.sym_size(each), at::kLong).cumsum(0) - 1;
    for (int64_t inner = each + 1; inner < self.dim(); ++inner) steps = steps.unsqueeze(-1);
    others = others.add(steps, at::Scalar(stride));
  }
  return others.add(index, at::Scalar(own_stride)).masked_fill(is_stray, -1).reshape(-1);
}

Tensor index_add_composite(const Tensor& self, int64_t dim, const Tensor& index,
                           const Tensor& source, const at::Scalar& alpha) {
  return Scatter::of_rows("index_add", self, dim, index, source)
      .reduce({GroupFold::Sum, alpha, true})
      .view_symint(self.sym_sizes());
}

Tensor index_add_by_plan(const Tensor& self, int64_t dim, const OptionalTensor& index,
                         const OptionalTensor& order, const Tensor& offsets, const Tensor& source,
                         const at::Scalar& alpha) {
  return Scatter{self, source, Grouping::of_plan("index_add", source, dim, index, order, offsets)}
      .reduce({GroupFold::Sum, alpha, true});
}

Tensor scatter_add_composite(const Tensor& self, int64_t dim, const Tensor& index,
                             const Tensor& src) {
  return Scatter::of_elements("scatter_add", self, dim, index, src)
      .reduce({GroupFold::Sum, 1, true})
      .view_symint(self.sym_sizes());
}

Tensor scatter_reduce_composite(const Tensor& self, int64_t dim, const Tensor& index,
                                const Tensor& src, std::string_view reduce, bool include_self) {
  const std::optional<GroupFold> kind = scatter_fold_named(reduce);
  TORCH_CHECK(kind, "thops::scatter_reduce(): reduce is '", reduce,
              "', but must be one of sum, prod, mean, amax or amin");
  return Scatter::of_elements("scatter_reduce", self, dim, index, src)
      .reduce({*kind, 1, include_self})
      .view_symint(self.sym_sizes());
}

constexpr Operator<index_add_composite> kIndexAdd(
    "index_add(Tensor self, int dim, Tensor index, Tensor source, *, Scalar alpha=1) -> Tensor");
constexpr Operator<index_add_by_plan> kPlannedIndexAdd(
    "index_add.planned(Tensor self, int dim, Tensor? index, Tensor? order, Tensor offsets, "
    "Tensor source, *, Scalar alpha=1) -> Tensor");
constexpr Operator<scatter_add_composite> kScatterAdd(
    "scatter_add(Tensor self, int dim, Tensor index, Tensor src) -> Tensor");
constexpr Operator<scatter_reduce_composite> kScatterReduce(
    "scatter_reduce(Tensor self, int dim, Tensor index, Tensor src, str reduce, *, "
    "bool include_self=True) -> Tensor");

}  // namespace

std::optional<GroupFold> scatter_fold_named(std::string_view reduce) {
  if (reduce == "sum") return GroupFold::Sum;
  if (reduce == "prod") return GroupFold::Product;
  if (reduce == "mean") return GroupFold::Mean;
  if (reduce == "amax" || reduce == "max") return GroupFold::Max;
  if (reduce == "amin" || reduce == "min") return GroupFold::Min;
  return std::nullopt;
}

bool indexes_rows(const Tensor& self, int64_t dim, const Tensor& index) {
  for (int64_t each = 0; each < index.dim(); ++each) {
    const c10::SymInt size = index.sym_size(each);
    const bool repeats = TORCH_GUARD_OR_FALSE(size.sym_eq(1)) ||
                         (TORCH_GUARD_OR_FALSE(index.sym_stride(each).sym_eq(0)) &&
                          TORCH_GUARD_OR_FALSE(size.sym_gt(0)));
    if (each != dim && !(repeats && TORCH_GUARD_OR_FALSE(size.sym_eq(self.sym_size(each)))))
      return false;
  }
  return true;
}

Scatter Scatter::of_rows(const char* op, const Tensor& self, int64_t dim, const Tensor& index,
                         const Tensor& source) {
  const Tensor target = with_a_dim(self);
  dim = wrap_dim(op, dim, self.dim());
  TORCH_CHECK(with_a_dim(source).dim() == target.dim(), "thops::", op, "(): source has ",
              source.dim(), " dims, but must have the input's ", self.dim());
  return {target, with_a_dim(source),
          Grouping::of_index(op, target, dim, with_a_dim(index), target.sym_size(dim))};
}

Scatter Scatter::of_elements(const char* op, const Tensor& self, int64_t dim,
                             const Tensor& given_index, const Tensor& src) {
  const Tensor target = with_a_dim(self);
  Tensor index = with_a_dim(given_index);
  Tensor source = with_a_dim(src);
  dim = wrap_dim(op, dim, self.dim());
  const auto flat = [&](const Tensor& targets, const Tensor& elements) {
    const Tensor all = target.reshape(-1);
    return Scatter{all, elements, Grouping::of_index(op, all, 0, targets, all.sym_size(0))};
  };
  // As in torch, an empty index may have any shape and dtype.
  if (TORCH_GUARD_OR_FALSE(index.sym_numel().sym_eq(0)))
    return flat(index.new_empty({0}, at::kLong), source.reshape(-1).slice(0, 0, 0));
  TORCH_CHECK(index.scalar_type() == at::kLong || index.scalar_type() == at::kInt, "thops::", op,
              "(): index has dtype ", index.scalar_type(), ", but must be int64 or int32");
  TORCH_CHECK(index.dim() == target.dim() && index.dim() == source.dim(), "thops::", op,
              "(): input, index and src have ", self.dim(), ", ", given_index.dim(), " and ",
              src.dim(), " dims, but must have equally many");
  for (int64_t each = 0; each < index.dim(); ++each) {
    const c10::SymInt size = index.sym_size(each);
    TORCH_CHECK(TORCH_GUARD_OR_TRUE(size.sym_le(source.sym_size(each))) &&
                    (each == dim || TORCH_GUARD_OR_TRUE(size.sym_le(target.sym_size(each)))),
                "thops::", op, "(): index has shape ", given_index.sym_sizes(),
                ", but must be no larger than src, ", src.sym_sizes(), ", nor than input, ",
                self.sym_sizes(), ", apart from dim ", dim);
    if (!TORCH_GUARD_OR_FALSE(size.sym_eq(source.sym_size(each))))
      source = source.narrow_symint(each, 0, size);
  }
  if (!indexes_rows(target, dim, index))
    return flat(flat_targets(op, target, dim, index), source.reshape(-1));
  for (int64_t each = index.dim() - 1; each >= 0; --each) {
    if (each != dim) index = index.select(each, 0);
  }
  return of_rows(op, target, dim, index, source);
}

Tensor Scatter::reduce(const Total& fold) const {
  real_dtype(groups.op.c_str(), target);
  if (target.is_floating_point() || fold.kind != GroupFold::Mean)
    return total(source, groups, fold, target);
  TORCH_CHECK_NOT_IMPLEMENTED(
      target.scalar_type() != at::kBool && target.scalar_type() != at::kUInt64,
      "thops::", groups.op, "(): input has dtype ", target.scalar_type(), ", which has no mean");
  // The sum has 64 bits, and the quotient is rounded down.
  const Grouping planned = groups.planned();
  const Tensor sums = total(source.to(at::kLong), planned,
                            {GroupFold::Sum, 1, fold.includes_initial}, target.to(at::kLong));
  return sums.div((planned.sizes(target.dim()) + fold.includes_initial).clamp_min(1), "floor")
      .to(target.scalar_type());
}

TORCH_LIBRARY_FRAGMENT(thops, library) {
  kIndexAdd.define_composite(library);
  kPlannedIndexAdd.define_composite(library);
  kScatterAdd.define_composite(library);
  kScatterReduce.define_composite(library);
}

}  // namespace ops

Tensor index_add(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source,
                 const at::Scalar& alpha) {
  return ops::kIndexAdd(self, dim, index, source, alpha);
}

Tensor index_add(const Tensor& self, int64_t dim, const Groups& index, const Tensor& source,
                 const at::Scalar& alpha) {
  return ops::kPlannedIndexAdd(self, dim, index.index(), index.order(), index.offsets(), source,
                               alpha);
}

Tensor scatter_add(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& src) {
  return ops::kScatterAdd(self, dim, index, src);
}

Tensor scatter_reduce(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& src,
                      std::string_view reduce, bool include_self) {
  return ops::kScatterReduce(self, dim, index, src, reduce, include_self);
}

}  // namespace thops
