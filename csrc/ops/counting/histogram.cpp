// histogram and bincount.
#include <ATen/TensorOperators.h>
#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/ops/stack.h>

#include <cmath>

#include "core/counting/problem.h"
#include "ops/support/checks.h"
#include "ops/support/dense.h"
#include "ops/support/device.h"
#include "ops/support/reduction_rules.h"
#include "thops/counting.h"
#include "thops/folds.h"

namespace thops {

using at::Tensor;
using ops::OptionalTensor;
using OptionalRange = std::optional<at::ArrayRef<double>>;
using TotalsAndEdges = std::tuple<Tensor, Tensor>;

namespace ops {
namespace {

// A bin's number then fits in 32 bits, as a float too.
constexpr int64_t kMaxBins = 1 << 30;

bool is_narrow_float(const Tensor& tensor) {
  return tensor.is_floating_point() && tensor.element_size() <= 4;
}

// What all three forms share: the slices as dense rows, their weights, and their totals.
class Tally {
 public:
  Tally(const char* op, const Tensor& input, at::OptionalIntArrayRef dim,
        const OptionalTensor& weight, const c10::SymInt& bins)
      : input_(input),
        weight_(weight.value_or(Tensor())),
        reduction_(op, input, dim, /*keepdim=*/false),
        dims_(dim_list(reduced_dims(op, dim, input.dim()))),
        bins_(bins) {
    reduction_.check_length_limit();
    TORCH_CHECK_VALUE(bins.maybe_as_int().value_or(0) <= kMaxBins, "thops::", op,
                      "(): there would be ", bins, " bins, but at most ", kMaxBins,
                      " are supported");
    if (!weight_.defined()) return;
    real_dtype(op, weight_.scalar_type(), "the weights have dtype");
    TORCH_CHECK(weight_.sym_sizes() == input.sym_sizes() && weight_.device() == input.device(),
                "thops::", op, "(): the weights have shape ", weight_.sym_sizes(), " on ",
                weight_.device(), ", but must have the input's, ", input.sym_sizes(), " on ",
                input.device());
  }

  // With `count` elements for each slice.
  Tensor empty_per_slice(const c10::SymInt& count, at::ScalarType dtype) const {
    c10::SymDimVector sizes = reduction_.result_sizes();
    sizes.push_back(count);
    return empty_on_device_of(input_, sizes, dtype);
  }

  Tensor totals(Binning binning, const Tensor& edges = {}, double low = 0, double high = 0) const {
    const at::ScalarType weight_dtype =
        weight_.defined() && weight_.scalar_type() == at::kFloat ? at::kFloat : at::kDouble;
    Tensor totals = empty_per_slice(bins_, weight_.defined() ? weight_dtype : at::kLong);
    if (input_.is_meta()) return totals;
    // Edges that all slices share are written even if there are none.
    const bool has_no_slices = !reduction_.has_work();
    if (bins_ == 0 || (has_no_slices && binning != Binning::GivenRange)) return totals;
    const Tensor target = has_no_slices ? totals.new_empty({totals.size(-1)}) : totals;
    const Tensor rows = as_rows(input_);
    const Tensor weights = weight_.defined() ? as_rows(weight_.to(weight_dtype)) : Tensor();
    run_kernel(
        input_.device(),
        HistogramProblem{.data = rows.const_data_ptr(),
                         .dtype = *kernel_dtype(rows.scalar_type()),
                         .rows = target.numel() / target.size(-1),
                         .length = has_no_slices ? 0 : reduction_.length().expect_int(),
                         .bins = target.size(-1),
                         .binning = binning,
                         .compares_doubles = edges.defined() && edges.scalar_type() == at::kDouble,
                         .edges = edges.defined() ? edges.data_ptr() : nullptr,
                         .low = low,
                         .high = high,
                         .is_weighted = weights.defined(),
                         .has_double_weights = weight_dtype == at::kDouble,
                         .weights = weights.defined() ? weights.const_data_ptr() : nullptr,
                         .totals = target.mutable_data_ptr()});
    return totals;
  }

 private:
  // The order within a slice does not matter, so its dims go as they lie in the input's memory.
  Tensor as_rows(const Tensor& tensor) const {
    at::DimVector order;
    for (int64_t dim = 0; dim < tensor.dim(); ++dim) {
      if (std::ranges::count(dims_, dim) == 0) order.push_back(dim);
    }
    const size_t kept = order.size();
    order.append(dims_);
    std::sort(order.begin() + kept, order.end(), [&](int64_t a, int64_t b) {
      return std::pair(input_.stride(b), a) < std::pair(input_.stride(a), b);
    });
    return dense(std::ranges::is_sorted(order) ? tensor : tensor.permute(order));
  }

  Tensor input_;
  Tensor weight_;
  Reduction reduction_;
  at::DimVector dims_;
  c10::SymInt bins_;
};

TotalsAndEdges even_compute(const Tensor& self, int64_t bins, OptionalRange range,
                            at::OptionalIntArrayRef dim, const OptionalTensor& weight) {
  TORCH_CHECK_VALUE(bins >= 1, "thops::histogram(): bins is ", bins, ", but must be 1 or more");
  const Tally tally("histogram", self, dim, weight, bins);
  const at::ScalarType dtype = is_narrow_float(self) ? at::kFloat : at::kDouble;
  if (!range) {
    const Tensor edges = tally.empty_per_slice(bins + 1, dtype);
    return {tally.totals(Binning::OwnRange, edges), edges};
  }
  const double largest =
      dtype == at::kFloat ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max();
  TORCH_CHECK_VALUE(range->size() == 2 && -largest <= (*range)[0] && (*range)[0] <= (*range)[1] &&
                        (*range)[1] <= largest,
                    "thops::histogram(): range is ", *range,
                    ", but must be two numbers that are finite as ", dtype, ", the smaller first");
  const Tensor edges = empty_on_device_of(self, c10::SymInt(bins + 1), dtype);
  return {tally.totals(Binning::GivenRange, edges, (*range)[0], (*range)[1]), edges};
}

TotalsAndEdges given_compute(const Tensor& self, const Tensor& bins, at::OptionalIntArrayRef dim,
                             const OptionalTensor& weight) {
  real_dtype("histogram", bins.scalar_type(), "bins has dtype");
  TORCH_CHECK_VALUE(bins.dim() == 1 && bins.sym_size(0) >= 2, "thops::histogram(): bins has shape ",
                    bins.sym_sizes(), ", but must be a list of two edges or more");
  TORCH_CHECK(bins.is_cpu() || bins.device() == self.device(), "thops::histogram(): bins is on ",
              bins.device(), ", but must be on the CPU or on the input's device, ", self.device());
  const Tally tally("histogram", self, dim, weight, bins.sym_size(0) - 1);
  Tensor edges = bins.to(is_narrow_float(self) && is_narrow_float(bins) ? at::kFloat : at::kDouble,
                         false, /*copy=*/true, at::MemoryFormat::Contiguous);
  TORCH_CHECK_VALUE(
      !edges.is_cpu() || (edges.slice(0, 1) >= edges.slice(0, 0, -1)).all().item<bool>(),
      "thops::histogram(): an edge in bins is NaN or below the one before, but they must ascend");
  edges = edges.to(self.device(), edges.scalar_type(), /*non_blocking=*/true);
  return {tally.totals(Binning::GivenEdges, edges), edges};
}

void check_indices(const Tensor& self) {
  TORCH_CHECK_NOT_IMPLEMENTED(!is_floating(real_dtype("bincount", self)),
                              "thops::bincount(): input has dtype ", self.scalar_type(),
                              ", but must have an integer one");
}

// Along the last dim.
Tensor indices_compute(const Tensor& self, c10::SymInt bins, const OptionalTensor& weight) {
  check_indices(self);
  TORCH_CHECK_VALUE(TORCH_GUARD_OR_TRUE(bins.sym_ge(0)), "thops::bincount(): size is ", bins,
                    ", but must be 0 or more");
  return Tally("bincount", self, -1, weight, bins).totals(Binning::Index);
}

constexpr Operator<even_compute> kEven(
    "histogram(Tensor self, int bins=100, *, float[]? range=None, int[1]? dim=None, Tensor? "
    "weight=None) -> "
    "(Tensor hist, Tensor bin_edges)");
constexpr Operator<given_compute> kGiven(
    "histogram.edges(Tensor self, Tensor bins, *, int[1]? dim=None, Tensor? weight=None) -> "
    "(Tensor hist, Tensor bin_edges)");
constexpr Operator<indices_compute> kIndices(
    "_count_indices(Tensor self, SymInt bins, Tensor? weight) -> Tensor");

Tensor bincount_composite(const Tensor& self, const OptionalTensor& weights, c10::SymInt minlength,
                          std::optional<c10::SymInt> size) {
  check_indices(self);
  TORCH_CHECK(self.dim() == 1, "thops::bincount(): input has ", self.dim(),
              " dims, but must have 1");
  TORCH_CHECK(minlength >= 0 && (!size || minlength <= *size || *size < 0),
              "thops::bincount(): minlength is ", minlength,
              ", but must be 0 or more, and no more than a size");
  if (size || TORCH_GUARD_OR_FALSE(self.sym_numel().sym_eq(0)))
    return kIndices(self, size.value_or(minlength), weights);
  // A traced graph can read only one number, so that one also reports an element out of range.
  const Tensor ends =
      at::stack({thops::amin(self).to(at::kLong), thops::amax(self).to(at::kLong)}).cpu();
  const Tensor is_stray = ends.lt(0).logical_or(ends.ge(kMaxBins)).any();
  const c10::SymInt bins =
      (ends[1] + 1).clamp_min(minlength).masked_fill(is_stray, -1).item().toSymInt();
  TORCH_SYM_CHECK(bins.sym_ge(0), "thops::bincount(): input has an element that is not from 0 to ",
                  kMaxBins - 1);
  return kIndices(self, bins, weights);
}

constexpr Operator<bincount_composite> kBincount(
    "bincount(Tensor self, Tensor? weights=None, SymInt minlength=0, *, SymInt? size=None) -> "
    "Tensor");

// Counts are steps, so only a weight has a slope that could be lost.
template <class Call>
auto without_derivative(const char* op, const OptionalTensor& weight, Call call) {
  TORCH_CHECK_NOT_IMPLEMENTED(
      !is_given(weight) || !wants_derivative(*weight), "thops::", op,
      "(): the weights require a gradient, but cannot have one. Detach them");
  return below_autograd(call);
}

TotalsAndEdges even_autograd(const Tensor& self, int64_t bins, OptionalRange range,
                             at::OptionalIntArrayRef dim, const OptionalTensor& weight) {
  return without_derivative("histogram", weight,
                            [&] { return kEven(self, bins, range, dim, weight); });
}

TotalsAndEdges given_autograd(const Tensor& self, const Tensor& bins, at::OptionalIntArrayRef dim,
                              const OptionalTensor& weight) {
  return without_derivative("histogram", weight, [&] { return kGiven(self, bins, dim, weight); });
}

Tensor indices_autograd(const Tensor& self, c10::SymInt bins, const OptionalTensor& weight) {
  return without_derivative("bincount", weight,
                            [&] { return kIndices(self, std::move(bins), weight); });
}

// call(input, dims, weight) calls the operator again. Edges that all slices share get no batch dim.
template <class Call>
TotalsAndEdges vmap_histogram(const Tensor& self, at::OptionalIntArrayRef dim,
                              const OptionalTensor& weight, Call call) {
  const bool is_weighted = is_given(weight);
  const VmapPair batch(self, is_weighted ? *weight : self);
  if (!batch.is_batched()) return call(self, dim, weight);
  at::DimVector dims = dim_list(reduced_dims("histogram", dim, self.dim()));
  for (int64_t& each : dims) ++each;
  if (dims.empty()) dims.push_back(1);
  const auto with_a_dim = [&](const Tensor& tensor) {
    return self.dim() == 0 ? tensor.unsqueeze(1) : tensor;
  };
  const auto [totals, edges] = call(with_a_dim(batch.first()), dims,
                                    is_weighted ? with_a_dim(batch.second()) : OptionalTensor());
  return {batch.wrap(totals), edges.dim() > 1 ? batch.wrap(edges) : edges};
}

TotalsAndEdges even_vmap(const Tensor& self, int64_t bins, OptionalRange range,
                         at::OptionalIntArrayRef dim, const OptionalTensor& weight) {
  return vmap_histogram(
      self, dim, weight,
      [&](const Tensor& input, at::OptionalIntArrayRef dims, const OptionalTensor& weights) {
        return kEven(input, bins, range, dims, weights);
      });
}

TotalsAndEdges given_vmap(const Tensor& self, const Tensor& bins, at::OptionalIntArrayRef dim,
                          const OptionalTensor& weight) {
  TORCH_CHECK(!VmapInput(bins).is_batched(), "thops::histogram(): vmap over bins is not supported");
  return vmap_histogram(
      self, dim, weight,
      [&](const Tensor& input, at::OptionalIntArrayRef dims, const OptionalTensor& weights) {
        return kGiven(input, bins, dims, weights);
      });
}

Tensor indices_vmap(const Tensor& self, c10::SymInt bins, const OptionalTensor& weight) {
  const bool is_weighted = is_given(weight);
  const VmapPair batch(self, is_weighted ? *weight : self);
  if (!batch.is_batched()) return kIndices(self, std::move(bins), weight);
  return batch.wrap(
      kIndices(batch.first(), std::move(bins), is_weighted ? batch.second() : OptionalTensor()));
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(thops, library) {
  kEven.define_kernel(library, even_autograd, even_vmap);
  kGiven.define_kernel(library, given_autograd, given_vmap);
  kIndices.define_kernel(library, indices_autograd, indices_vmap);
  kBincount.define_composite(library);
}

}  // namespace ops

Tensor bincount(const Tensor& self, const OptionalTensor& weights, int64_t minlength,
                std::optional<int64_t> size) {
  return ops::kBincount(self, weights, minlength, size);
}

TotalsAndEdges histogram(const Tensor& self, int64_t bins, OptionalRange range,
                         at::OptionalIntArrayRef dim, const OptionalTensor& weight) {
  return ops::kEven(self, bins, range, dim, weight);
}

TotalsAndEdges histogram(const Tensor& self, const Tensor& edges, at::OptionalIntArrayRef dim,
                         const OptionalTensor& weight) {
  return ops::kGiven(self, edges, dim, weight);
}

}  // namespace thops
