#include <ATen/ExpandUtils.h>
#include <ATen/ops/_unique2_ops.h>
#include <ATen/ops/bincount_ops.h>
#include <ATen/ops/histc_ops.h>
#include <ATen/ops/histogram_ops.h>
#include <ATen/ops/linspace.h>
#include <ATen/ops/sort_ops.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/unique_dim_ops.h>

#include <cmath>

#include "ops/accelerate/gains.h"
#include "ops/accelerate/routes.h"
#include "ops/support/checks.h"
#include "thops/counting.h"
#include "thops/folds.h"
#include "thops/sorting.h"

namespace thops::ops {
namespace {

using at::Tensor;
using c10::DispatchKeySet;
using TensorPair = std::tuple<Tensor, Tensor>;
using TensorTriple = std::tuple<Tensor, Tensor, Tensor>;

constexpr int64_t kMaxRoutedBins = 1 << 24;

// ATen's results have the order of dims that the input has in memory, and compiled graphs count on
// that. Ours are therefore sorted in that order, and then seen in the input's.
std::optional<TensorPair> sorted_if_ours(const Tensor& self, int64_t dim, bool descending) {
  if (length_if_ours(self, dim, /*takes_bool=*/true) == 0) return std::nullopt;
  const bool is_dense = self.is_non_overlapping_and_dense();
  const std::vector<int64_t> strides =
      is_dense ? self.strides().vec() : at::infer_dense_strides(self.sizes(), self.strides());
  at::DimVector order = all_dims(self.dim());
  std::ranges::sort(order, [&](int64_t a, int64_t b) {
    return std::pair(strides[b], a) < std::pair(strides[a], b);
  });
  const int64_t moved = std::ranges::find(order, dim < 0 ? dim + self.dim() : dim) - order.begin();
  const auto [values, indices] =
      thops::sort(std::ranges::is_sorted(order) ? self : self.permute(order), moved, descending);
  for (const Tensor& each : {values, indices})
    each.unsafeGetTensorImpl()->set_sizes_and_strides(self.sizes(), at::IntArrayRef(strides));
  return TensorPair{values, indices};
}

TensorPair route_sort(DispatchKeySet keys, const Tensor& self, int64_t dim, bool descending) {
  if (auto ours = sorted_if_ours(self, dim, descending)) return *ours;
  return at::_ops::sort::redispatch(below(keys), self, dim, descending);
}

TensorPair route_stable_sort(DispatchKeySet keys, const Tensor& self, std::optional<bool> stable,
                             int64_t dim, bool descending) {
  if (auto ours = sorted_if_ours(self, dim, descending)) return *ours;
  return at::_ops::sort_stable::redispatch(below(keys), self, stable, dim, descending);
}

// ATen counts each NaN as a value of its own, so such a result is of no use.
std::optional<TensorTriple> distinct_numbers(const Tensor& self, std::optional<int64_t> dim,
                                             bool return_inverse, bool return_counts) {
  if (length_if_ours(self, std::nullopt, /*takes_bool=*/true) == 0 ||
      length_if_ours(self, dim, /*takes_bool=*/true) == 0 || !unique_gains(self, dim))
    return std::nullopt;
  const auto [values, inverse, counts, index] =
      thops::unique(self, /*sorted=*/true, return_inverse, return_counts, dim);
  if (self.is_floating_point() && (dim ? values : values[-1]).isnan().any().item<bool>())
    return std::nullopt;
  return TensorTriple{values, inverse, counts};
}

TensorTriple route_unique(DispatchKeySet keys, const Tensor& self, bool sorted, bool return_inverse,
                          bool return_counts) {
  if (auto ours = distinct_numbers(self, std::nullopt, return_inverse, return_counts)) return *ours;
  return at::_ops::_unique2::redispatch(below(keys), self, sorted, return_inverse, return_counts);
}

TensorTriple route_unique_slices(DispatchKeySet keys, const Tensor& self, int64_t dim, bool sorted,
                                 bool return_inverse, bool return_counts) {
  if (auto ours = distinct_numbers(self, dim, return_inverse, return_counts)) return *ours;
  return at::_ops::unique_dim::redispatch(below(keys), self, dim, sorted, return_inverse,
                                          return_counts);
}

std::pair<double, double> extremes_of(const Tensor& self) {
  const Tensor ends = at::stack({thops::amin(self), thops::amax(self)}).cpu();
  return {ends[0].item<double>(), ends[1].item<double>()};
}

Tensor route_bincount(DispatchKeySet keys, const Tensor& self, const std::optional<Tensor>& weights,
                      c10::SymInt minlength) {
  const bool is_weighted = is_given(weights);
  const bool is_wanted = is_weighted ? routes_sums() && !is_flagged_nondeterministic(self) &&
                                           length_if_ours(*weights, 0) != 0 &&
                                           weights->sizes() == self.sizes() &&
                                           weights->device() == self.device()
                                     : bincount_gains(self);
  const int64_t fewest = minlength.maybe_as_int().value_or(-1);
  if (length_if_ours(self, 0) != 0 && self.dim() == 1 && !self.is_floating_point() && is_wanted &&
      fewest >= 0 && fewest <= kMaxRoutedBins) {
    const auto [least, most] = extremes_of(self);
    if (least >= 0 && most < kMaxRoutedBins) {
      return thops::bincount(self, is_weighted ? weights->detach() : weights, 0,
                             std::max(fewest, static_cast<int64_t>(most) + 1));
    }
  }
  return at::_ops::bincount::redispatch(below(keys), self, weights, std::move(minlength));
}

bool is_our_histogram(const Tensor& self, int64_t bins) {
  return length_if_ours(self, std::nullopt) != 0 && self.is_floating_point() &&
         self.element_size() >= 4 && bins >= 1 && bins <= kMaxRoutedBins;
}

// Empty where ATen would widen the range, or refuse it.
std::optional<std::array<double, 2>> plain_range(const Tensor& self,
                                                 std::pair<double, double> ends) {
  const double largest = self.scalar_type() == at::kFloat ? std::numeric_limits<float>::max()
                                                          : std::numeric_limits<double>::max();
  const auto [low, high] = ends;
  if (-largest <= low && low < high && high <= largest && high - low <= largest)
    return std::array{low, high};
  return std::nullopt;
}

Tensor route_histc(DispatchKeySet keys, const Tensor& self, int64_t bins, const at::Scalar& min,
                   const at::Scalar& max) {
  if (is_our_histogram(self, bins) && !is_flagged_nondeterministic(self) && !min.isComplex() &&
      !max.isComplex()) {
    const std::pair given(min.toDouble(), max.toDouble());
    if (const auto range =
            plain_range(self, given.first == given.second ? extremes_of(self) : given))
      return std::get<0>(thops::histogram(self, bins, *range)).to(self.scalar_type());
  }
  return at::_ops::histc::redispatch(below(keys), self, bins, min, max);
}

// ATen has it only on the CPU. Its own edges keep the counts exactly its own.
TensorPair route_histogram(DispatchKeySet keys, const Tensor& self, int64_t bins,
                           std::optional<at::ArrayRef<double>> range,
                           const std::optional<Tensor>& weight, bool density) {
  if (is_our_histogram(self, bins) && self.is_cpu() && histogram_gains(self) && !is_given(weight) &&
      !density && (!range || range->size() == 2)) {
    if (const auto ends =
            plain_range(self, range ? std::pair((*range)[0], (*range)[1]) : extremes_of(self))) {
      const Tensor edges = at::linspace((*ends)[0], (*ends)[1], bins + 1, self.options());
      if (edges.diff().min().item<double>() > 0)
        return {std::get<0>(thops::histogram(self, edges)).to(self.scalar_type()), edges};
    }
  }
  return at::_ops::histogram_bin_ct::redispatch(below(keys), self, bins, range, weight, density);
}

}  // namespace

void route_sorts_and_counts(torch::Library& aten) {
  add_route(aten, "sort.stable", TORCH_FN(route_stable_sort));
  add_route(aten, "sort", TORCH_FN(route_sort));
  add_route(aten, "_unique2", TORCH_FN(route_unique));
  add_route(aten, "unique_dim", TORCH_FN(route_unique_slices));
  add_route(aten, "bincount", TORCH_FN(route_bincount));
  add_route(aten, "histc", TORCH_FN(route_histc));
  add_route(aten, "histogram.bin_ct", TORCH_FN(route_histogram));
}

}  // namespace thops::ops
