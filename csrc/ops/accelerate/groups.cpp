// The operators that add floats by an index. All are routed only with `sums`.
#include <ATen/ExpandUtils.h>
#include <ATen/MemoryOverlap.h>
#include <ATen/TensorOperators.h>
#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/ops/_index_put_impl_ops.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/embedding_dense_backward_ops.h>
#include <ATen/ops/index_add_ops.h>
#include <ATen/ops/index_reduce_ops.h>
#include <ATen/ops/scatter_add_ops.h>
#include <ATen/ops/scatter_reduce_ops.h>
#include <ATen/ops/segment_reduce_ops.h>
#include <ATen/ops/where.h>

#include "ops/accelerate/gains.h"
#include "ops/accelerate/routes.h"
#include "ops/groups/scatter.h"
#include "ops/support/checks.h"
#include "thops/scans.h"

namespace thops::ops {
namespace {

using at::Tensor;
using c10::DispatchKeySet;

bool are_floats_of_ours(const Tensor& floats, const Tensor& index) {
  return routes_sums() && floats.is_floating_point() && length_if_ours(floats, 0) != 0 &&
         (index.scalar_type() == at::kLong || index.scalar_type() == at::kInt) &&
         index.layout() == at::kStrided && index.device() == floats.device() &&
         !at::isTensorSubclassLike(index);
}

bool is_scatter_of_ours(const Tensor& self, int64_t dim, const Tensor& index,
                        const Tensor& source) {
  return are_floats_of_ours(source, index) && length_if_ours(self, dim) != 0 && index.numel() > 0 &&
         self.dim() == source.dim();
}

// Nothing is written before an error, so ATen can then raise its own.
template <class Ours>
std::optional<Tensor> unless_refused(Ours ours) {
  try {
    return ours();
  } catch (const c10::OutOfMemoryError&) {
    throw;
  } catch (const c10::Error&) {
    return std::nullopt;
  }
}

// A `Self` that is not const takes the result. ATen refuses one that overlaps the rest.
template <class Self, class Make>
std::optional<Tensor> scatter_into(Self& self, const Tensor& index, const Tensor& source,
                                   const Total& fold, Make make) {
  if constexpr (std::is_const_v<Self>) {
    return unless_refused([&] { return make().reduce(fold).view(self.sizes()); });
  } else {
    if (at::has_internal_overlap(self) == at::MemOverlap::Yes || self.is_alias_of(source) ||
        self.is_alias_of(index))
      return std::nullopt;
    return unless_refused([&] {
      const Scatter scatter = make();
      if (!self.is_contiguous()) return self.copy_(scatter.reduce(fold).view(self.sizes()));
      total_in_place(scatter.source, scatter.groups, fold, scatter.target);
      return self;
    });
  }
}

template <class Self>
using Returned = std::conditional_t<std::is_const_v<Self>, Tensor, Tensor&>;

template <class Self>
Returned<Self> delivered(Self& self, const Tensor& result) {
  if constexpr (std::is_const_v<Self>) {
    return result;
  } else {
    return self;
  }
}

template <class Self>
std::optional<Tensor> scatter_rows(Self& self, int64_t dim, const Tensor& index,
                                   const Tensor& source, const Total& fold) {
  if (!is_scatter_of_ours(self, dim, index, source) || index.dim() != 1 ||
      !groups_gain(source, index.numel(), self.size(dim), Rival::IndexAdd))
    return std::nullopt;
  return scatter_into(self, index, source, fold,
                      [&] { return Scatter::of_rows("index_add", self, dim, index, source); });
}

template <class Self>
std::optional<Tensor> scatter_elements(Self& self, int64_t dim, const Tensor& index,
                                       const Tensor& source, const Total& fold) {
  if (!is_scatter_of_ours(self, dim, index, source) || index.dim() != self.dim())
    return std::nullopt;
  const bool has_rows = indexes_rows(self, c10::maybe_wrap_dim(dim, self.dim()), index);
  const bool is_exact = fold.kind >= GroupFold::Min;
  if (is_exact && !has_rows) return std::nullopt;
  const Rival of_rows = is_exact ? Rival::ScatterExtrema : Rival::ScatterRows;
  if (!groups_gain(index, has_rows ? index.size(dim) : index.numel(),
                   has_rows ? self.size(dim) : self.numel(),
                   has_rows ? of_rows : Rival::ScatterElements))
    return std::nullopt;
  return scatter_into(self, index, source, fold, [&] {
    return Scatter::of_elements("scatter_add", self, dim, index, source);
  });
}

template <class Aten, class Self>
Returned<Self> route_index_add(DispatchKeySet keys, Self& self, int64_t dim, const Tensor& index,
                               const Tensor& source, const at::Scalar& alpha) {
  if (const auto result = scatter_rows(self, dim, index, source, {GroupFold::Sum, alpha, true}))
    return delivered(self, *result);
  return Aten::redispatch(below(keys), self, dim, index, source, alpha);
}

template <class Aten, class Self>
Returned<Self> route_index_reduce(DispatchKeySet keys, Self& self, int64_t dim, const Tensor& index,
                                  const Tensor& source, std::string_view reduce,
                                  bool include_self) {
  if (reduce == "prod" || reduce == "mean" || reduce == "amax" || reduce == "amin") {
    if (const auto result =
            scatter_rows(self, dim, index, source, {*scatter_fold_named(reduce), 1, include_self}))
      return delivered(self, *result);
  }
  return Aten::redispatch(below(keys), self, dim, index, source, reduce, include_self);
}

template <class Aten, class Self>
Returned<Self> route_scatter_add(DispatchKeySet keys, Self& self, int64_t dim, const Tensor& index,
                                 const Tensor& src) {
  if (const auto result = scatter_elements(self, dim, index, src, {GroupFold::Sum, 1, true}))
    return delivered(self, *result);
  return Aten::redispatch(below(keys), self, dim, index, src);
}

template <class Aten, class Self>
Returned<Self> route_scatter_reduce(DispatchKeySet keys, Self& self, int64_t dim,
                                    const Tensor& index, const Tensor& src, std::string_view reduce,
                                    bool include_self) {
  if (const std::optional<GroupFold> kind = scatter_fold_named(reduce)) {
    if (const auto result = scatter_elements(self, dim, index, src, {*kind, 1, include_self}))
      return delivered(self, *result);
  }
  return Aten::redispatch(below(keys), self, dim, index, src, reduce, include_self);
}

// For lists of integers that index neighbouring dims, which then count as one.
std::optional<Tensor> put_rows(Tensor& self, const c10::List<OptionalTensor>& indices,
                               const Tensor& values) {
  if (!routes_sums() || !self.is_contiguous() || std::ssize(indices) > self.dim())
    return std::nullopt;
  Tensors lists;
  int64_t end = 0;
  for (int64_t dim = 0; dim < std::ssize(indices); ++dim) {
    const OptionalTensor list = indices.get(dim);
    if (!is_given(list)) continue;
    if ((!lists.empty() && end != dim) || !are_floats_of_ours(self, *list) ||
        self.is_alias_of(*list))
      return std::nullopt;
    lists.push_back(*list);
    end = dim + 1;
  }
  if (lists.empty() || at::isTensorSubclassLike(values) || values.layout() != at::kStrided)
    return std::nullopt;
  return unless_refused([&]() -> std::optional<Tensor> {
    const int64_t first = end - std::ssize(lists);
    lists = at::expand_outplace(lists);
    at::DimVector shape(self.sizes().slice(0, first));
    shape.append(lists[0].sizes().begin(), lists[0].sizes().end());
    shape.append(self.sizes().begin() + end, self.sizes().end());
    const Tensor target = self.flatten(first, end - 1);
    const Tensor source = values.expand(shape);
    if (source.numel() == 0 || self.is_alias_of(values) ||
        !groups_gain(source, lists[0].numel(), target.size(first), Rival::IndexPut))
      return std::nullopt;
    Tensor index;
    for (int64_t dim = first; dim < end; ++dim) {
      const int64_t size = self.size(dim);
      const Tensor own = lists[dim - first].to(at::kLong);
      const Tensor wrapped = at::where(own < 0, own + size, own);
      // A stray makes the whole number negative, and it stays so.
      index = dim == first ? wrapped
                           : wrapped.add(index.clamp(-1, target.size(first)), size)
                                 .masked_fill_((wrapped < 0) | (wrapped >= size), -1);
    }
    shape.assign(target.sizes().begin(), target.sizes().end());
    shape[first] = index.numel();
    const Scatter scatter =
        Scatter::of_rows("index_put", target, first, index.reshape(-1), source.reshape(shape));
    total_in_place(scatter.source, scatter.groups, {GroupFold::Sum, 1, true}, scatter.target);
    return self;
  });
}

Tensor& route_index_put(DispatchKeySet keys, Tensor& self, const c10::List<OptionalTensor>& indices,
                        const Tensor& values, bool accumulate, bool unsafe) {
  if (accumulate && put_rows(self, indices, values)) return self;
  return at::_ops::_index_put_impl_::redispatch(below(keys), self, indices, values, accumulate,
                                                unsafe);
}

// Offsets may leave out rows at either end, which become two more groups.
Tensor reduce_segments(const Tensor& data, GroupFold kind, const Tensor& bounds, bool are_lengths,
                       bool checks) {
  const Tensor zero = bounds.new_zeros({1}, at::kLong);
  const Tensor own = are_lengths ? thops::cumsum(at::cat({zero, bounds}), 0) : bounds;
  TORCH_CHECK(!are_lengths || !checks ||
              ((bounds.min() >= 0) & (own[-1] == data.size(0))).item<bool>());
  const Grouping groups = Grouping::of_plan("segment_reduce", data, 0, {}, {},
                                            at::cat({zero, own, zero + data.size(0)}));
  OptionalTensor initial;
  if (kind >= GroupFold::Min)
    initial = data.new_full_symint(groups.result_sizes(data),
                                   kind == GroupFold::Min ? INFINITY : -INFINITY);
  return total(data, groups, {kind}, initial).slice(0, 1, -1).clone();
}

Tensor route_segment_reduce(DispatchKeySet keys, const Tensor& data, std::string_view reduce,
                            const OptionalTensor& lengths, const OptionalTensor& indices,
                            const OptionalTensor& offsets, int64_t axis, bool unsafe,
                            const std::optional<at::Scalar>& initial) {
  const std::optional<GroupFold> kind = scatter_fold_named(reduce);
  if (kind && axis == 0 && !initial && !is_given(indices) &&
      is_given(lengths) != is_given(offsets)) {
    const Tensor& bounds = is_given(lengths) ? *lengths : *offsets;
    if (are_floats_of_ours(data, bounds) && bounds.dim() == 1 && bounds.numel() > 1 &&
        groups_gain(data, data.size(0), bounds.numel(), Rival::SegmentReduce)) {
      if (auto result = unless_refused(
              [&] { return reduce_segments(data, *kind, bounds, is_given(lengths), !unsafe); }))
        return *std::move(result);
    }
  }
  return at::_ops::segment_reduce::redispatch(below(keys), data, reduce, lengths, indices, offsets,
                                              axis, unsafe, initial);
}

Tensor route_embedding_backward(DispatchKeySet keys, const Tensor& grad, const Tensor& indices,
                                c10::SymInt weights, c10::SymInt padding, bool scales_by_count) {
  if (are_floats_of_ours(grad, indices) && indices.numel() * grad.size(-1) == grad.numel() &&
      groups_gain(grad, indices.numel(), weights.expect_int(), Rival::Embedding)) {
    auto result = unless_refused([&] {
      const Tensor rows = grad.reshape({-1, grad.size(-1)});
      const Grouping groups =
          Grouping::of_index("embedding", rows, 0, indices.reshape(-1), weights);
      Tensor sums = scales_by_count ? total(rows, groups, {GroupFold::Mean},
                                            rows.new_zeros_symint(groups.result_sizes(rows)))
                                    : total(rows, groups, {GroupFold::Sum});
      if (padding >= 0) sums.select_symint(0, padding).zero_();
      return sums;
    });
    if (result) return *std::move(result);
  }
  return at::_ops::embedding_dense_backward::redispatch(
      below(keys), grad, indices, std::move(weights), std::move(padding), scales_by_count);
}

}  // namespace

void route_groups(torch::Library& aten) {
  namespace op = at::_ops;
  add_route(aten, "index_add", TORCH_FN((route_index_add<op::index_add, const Tensor>)));
  add_route(aten, "index_add_", TORCH_FN((route_index_add<op::index_add_, Tensor>)));
  add_route(aten, "index_reduce", TORCH_FN((route_index_reduce<op::index_reduce, const Tensor>)));
  add_route(aten, "index_reduce_", TORCH_FN((route_index_reduce<op::index_reduce_, Tensor>)));
  add_route(aten, "scatter_add", TORCH_FN((route_scatter_add<op::scatter_add, const Tensor>)));
  add_route(aten, "scatter_add_", TORCH_FN((route_scatter_add<op::scatter_add_, Tensor>)));
  add_route(aten, "scatter_reduce.two",
            TORCH_FN((route_scatter_reduce<op::scatter_reduce_two, const Tensor>)));
  add_route(aten, "scatter_reduce_.two",
            TORCH_FN((route_scatter_reduce<op::scatter_reduce__two, Tensor>)));
  add_route(aten, "_index_put_impl_", TORCH_FN(route_index_put));
  add_route(aten, "segment_reduce", TORCH_FN(route_segment_reduce));
  add_route(aten, "embedding_dense_backward", TORCH_FN(route_embedding_backward));
}

}  // namespace thops::ops
