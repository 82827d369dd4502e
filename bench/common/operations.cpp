#include "common/operations.h"

#include <ATen/ops/_unique2.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/histogram.h>
#include <ATen/ops/linspace.h>
#include <ATen/ops/searchsorted.h>
#include <thops/thops.h>

#include <algorithm>
#include <cmath>
#include <cstring>

namespace thops::bench {
namespace {

using at::Tensor;

template <class... Tensors>
Results results(std::tuple<Tensors...> tuple) {
  return std::apply([](auto&... each) { return Results{std::move(each)...}; }, tuple);
}

Results results(Tensor only) {
  return {std::move(only)};
}

// The oracles are for inputs without NaN.

// A stable sort puts a value's first occurrence at the start of its run,
// and argmax takes the first of the longest runs.
Results mode_counts_oracle(const Tensor& input, int64_t dim) {
  const Tensor rows = input.movedim(dim, -1).contiguous();
  const Tensor sortable = rows.scalar_type() == at::kBool ? rows.to(at::kByte) : rows;
  const auto [sorted, order] = sortable.sort(/*stable=*/true, -1, /*descending=*/false);
  const Tensor runs = at::searchsorted(sorted, sorted, /*out_int32=*/false, /*right=*/true)
                          .sub(at::searchsorted(sorted, sorted));
  const Tensor winner = runs.argmax(-1, /*keepdim=*/true);
  const Tensor index = order.gather(-1, winner);
  return {rows.gather(-1, index).squeeze(-1), index.squeeze(-1),
          runs.gather(-1, winner).squeeze(-1)};
}

Results mode_oracle(const Tensor& x, int64_t dim) {
  const Results all = mode_counts_oracle(x, dim);
  return {all[0], all[1]};
}

Tensor sorted(const Tensor& x, int64_t dim) {
  return std::get<0>(x.sort(dim));
}

Results first_at_rank(const Tensor& x, int64_t dim, int64_t rank) {
  const Tensor index = x.eq(sorted(x, dim).narrow(dim, rank, 1)).to(at::kByte).argmax(dim, true);
  return {x.gather(dim, index).squeeze(dim), index.squeeze(dim)};
}

// The arguments that the benchmarks fix
constexpr double kFraction = 0.9;
int64_t kth_of(const Tensor& x, int64_t dim) {
  return x.size(dim) / 4 + 1;
}
int64_t top_of(const Tensor& x, int64_t dim) {
  return std::clamp<int64_t>(x.size(dim) / 2, 1, 50);
}

Results median_oracle(const Tensor& x, int64_t dim) {
  return first_at_rank(x, dim, (x.size(dim) - 1) / 2);
}
Results kthvalue_oracle(const Tensor& x, int64_t dim) {
  return first_at_rank(x, dim, kth_of(x, dim) - 1);
}
Results min_oracle(const Tensor& x, int64_t dim) {
  return first_at_rank(x, dim, 0);
}
Results max_oracle(const Tensor& x, int64_t dim) {
  return first_at_rank(x, dim, x.size(dim) - 1);
}
Results amin_oracle(const Tensor& x, int64_t dim) {
  return {min_oracle(x, dim)[0]};
}
Results amax_oracle(const Tensor& x, int64_t dim) {
  return {max_oracle(x, dim)[0]};
}
Results argmin_oracle(const Tensor& x, int64_t dim) {
  return {min_oracle(x, dim)[1]};
}
Results argmax_oracle(const Tensor& x, int64_t dim) {
  return {max_oracle(x, dim)[1]};
}

Results topk_oracle(const Tensor& x, int64_t dim) {
  const auto [values, indices] = x.sort(/*stable=*/true, dim, /*descending=*/true);
  return {values.narrow(dim, 0, top_of(x, dim)), indices.narrow(dim, 0, top_of(x, dim))};
}

Results quantile_oracle(const Tensor& x, int64_t dim) {
  const Tensor ordered = sorted(x.to(at::kDouble), dim);
  const double place = kFraction * static_cast<double>(x.size(dim) - 1);
  const Tensor low = ordered.select(dim, static_cast<int64_t>(std::floor(place)));
  const Tensor high = ordered.select(dim, static_cast<int64_t>(std::ceil(place)));
  return {low.lerp(high, place - std::floor(place)), low.abs().add(high.abs())};
}

Results sum_oracle(const Tensor& x, int64_t dim) {
  if (!x.is_floating_point()) return {x.sum(dim)};
  return {x.to(at::kDouble).sum(dim), x.to(at::kDouble).abs().sum(dim)};
}

Results mean_oracle(const Tensor& x, int64_t dim) {
  return {x.to(at::kDouble).mean(dim), x.to(at::kDouble).abs().mean(dim)};
}

Results var_oracle(const Tensor& x, int64_t dim) {
  const Tensor wide = x.to(at::kDouble);
  const Tensor variance = wide.sub(wide.mean(dim, true)).square().sum(dim).div(x.size(dim) - 1);
  return {variance, variance};
}

Results std_oracle(const Tensor& x, int64_t dim) {
  const Tensor deviation = var_oracle(x, dim)[0].sqrt();
  return {deviation, deviation};
}

Results logsumexp_oracle(const Tensor& x, int64_t dim) {
  const Tensor result = x.to(at::kDouble).logsumexp(dim);
  return {result, result.abs().add(1)};
}

Results sort_oracle(const Tensor& x, int64_t dim) {
  return results(x.sort(/*stable=*/true, dim, /*descending=*/false));
}
Results argsort_oracle(const Tensor& x, int64_t dim) {
  return {sort_oracle(x, dim)[1]};
}

Results cumsum_oracle(const Tensor& x, int64_t dim) {
  if (!x.is_floating_point()) return {x.cumsum(dim)};
  return {x.to(at::kDouble).cumsum(dim), x.to(at::kDouble).abs().cumsum(dim)};
}

// Signs and zeros keep a long product exact, and in range.
Tensor factors_of(const Tensor& x) {
  return x.is_floating_point() ? x.sign() : x;
}
Results cumprod_oracle(const Tensor& x, int64_t dim) {
  return {factors_of(x).cumprod(dim)};
}

Results cummax_oracle(const Tensor& x, int64_t dim) {
  return results(x.cummax(dim));
}
Results cummin_oracle(const Tensor& x, int64_t dim) {
  return results(x.cummin(dim));
}

// These three take all the elements together.
Results unique_ours(const Tensor& x, int64_t) {
  auto [values, inverse, counts, index] = thops::unique(x, true, true, true);
  return {values, inverse, counts};
}
Results unique_aten(const Tensor& x, int64_t) {
  return results(at::_unique2(x, true, true, true));
}
// Of equal zeros, the first has to be the value.
Results unique_oracle(const Tensor& x, int64_t dim) {
  const Results parts = unique_aten(x, dim);
  const Tensor positions = at::arange(x.numel());
  const Tensor firsts = parts[2].scatter_reduce(0, parts[1].flatten(), positions, "amin", false);
  return {x.flatten().index_select(0, firsts), parts[1], parts[2]};
}

constexpr int64_t kBins = 256;
Results histogram_ours(const Tensor& x, int64_t) {
  return {std::get<0>(thops::histogram(x, kBins, {{-4.0, 4.0}}))};
}
Results histogram_aten(const Tensor& x, int64_t) {
  return {x.histc(kBins, -4, 4)};
}
Results histogram_oracle(const Tensor& x, int64_t) {
  const Tensor edges = at::linspace(-4, 4, kBins + 1, at::kDouble);
  return {std::get<0>(at::histogram(x.to(at::kDouble).flatten(), edges)).to(at::kLong)};
}

Tensor labels_of(const Tensor& x) {
  return (x.is_floating_point() ? x.abs().clamp_max(kBins - 1) : x).flatten().to(at::kByte);
}
Results bincount_oracle(const Tensor& x, int64_t) {
  return {labels_of(x).bincount({}, kBins)};
}

#define THOPS_CALL(call) [](const Tensor& x, int64_t dim) { return results(call); }
// thops's operator and ATen's of the same name
#define THOPS_BOTH(name, ...) \
#name, THOPS_CALL(thops::name(x, __VA_ARGS__)), THOPS_CALL(x.name(__VA_ARGS__))

constexpr Operation kOperations[] = {
    {THOPS_BOTH(mode, dim), mode_oracle},
    {"mode_counts", THOPS_CALL(mode_counts(x, dim)), THOPS_CALL(x.mode(dim)), mode_counts_oracle},
    {THOPS_BOTH(median, dim), median_oracle},
    {THOPS_BOTH(nanmedian, dim), median_oracle},
    {THOPS_BOTH(kthvalue, kth_of(x, dim), dim), kthvalue_oracle},
    {THOPS_BOTH(topk, top_of(x, dim), dim), topk_oracle},
    {THOPS_BOTH(quantile, kFraction, dim), quantile_oracle, 2},
    {THOPS_BOTH(nanquantile, kFraction, dim), quantile_oracle, 2},
    {THOPS_BOTH(sum, dim), sum_oracle, 8},
    {THOPS_BOTH(mean, dim), mean_oracle, 8, true, false},
    {THOPS_BOTH(var, at::IntArrayRef(dim), at::Scalar(1)), var_oracle, 16, true, false},
    {THOPS_BOTH(std, at::IntArrayRef(dim), at::Scalar(1)), std_oracle, 16, true, false},
    {THOPS_BOTH(logsumexp, dim), logsumexp_oracle, 4, false},
    {THOPS_BOTH(min, dim), min_oracle},
    {THOPS_BOTH(max, dim), max_oracle},
    {THOPS_BOTH(amin, dim), amin_oracle},
    {THOPS_BOTH(amax, dim), amax_oracle},
    {THOPS_BOTH(argmin, dim), argmin_oracle},
    {THOPS_BOTH(argmax, dim), argmax_oracle},
    {THOPS_BOTH(sort, dim), sort_oracle},
    {THOPS_BOTH(argsort, dim), argsort_oracle},
    {"unique", unique_ours, unique_aten, unique_oracle},
    {THOPS_BOTH(cumsum, dim), cumsum_oracle, 256},
    {"cumprod", THOPS_CALL(thops::cumprod(factors_of(x), dim)), cumprod_oracle, cumprod_oracle},
    {THOPS_BOTH(cummax, dim), cummax_oracle},
    {THOPS_BOTH(cummin, dim), cummin_oracle},
    {"histogram", histogram_ours, histogram_aten, histogram_oracle},
    {"bincount",
     [](const Tensor& x, int64_t) { return results(thops::bincount(labels_of(x), {}, 0, kBins)); },
     bincount_oracle, bincount_oracle},
};

// Turns every NaN into the same one: only their being NaN is promised.
Results with_one_nan(Results results) {
  if (results[0].is_floating_point()) results[0] = results[0].masked_fill(results[0].isnan(), NAN);
  return results;
}

}  // namespace

bool Operation::is_right(const Tensor& cpu_input, int64_t dim, const Results& results) const {
  const Results expected = oracle(cpu_input, dim);
  if (roundings == 0 || !results[0].is_floating_point()) return same_bits(results, expected);
  const auto [epsilon, smallest] = [&]() -> std::pair<double, double> {
    if (results[0].scalar_type() == at::kHalf) return {0x1p-10, 0x1p-24};
    if (results[0].scalar_type() == at::kBFloat16) return {0x1p-7, 0};
    return {results[0].scalar_type() == at::kFloat ? 0x1p-23 : 0x1p-52, 0};
  }();
  const Tensor actual = results[0].cpu();
  const Tensor is_near = actual.to(at::kDouble)
                             .sub(expected[0])
                             .abs()
                             .le(expected[1].mul(roundings * epsilon).add(smallest));
  // Rounding the oracle's result the same way covers overflow and NaN.
  const Tensor is_same =
      actual.isclose(expected[0].to(actual.scalar_type()), 0, 0, /*equal_nan=*/true);
  return actual.sizes() == expected[0].sizes() && is_near.logical_or(is_same).all().item<bool>();
}

bool Operation::agrees(const Tensor& cpu_input, int64_t dim, const Results& on_cpu,
                       const Results& on_gpu) const {
  return devices_match ? same_bits(with_one_nan(on_cpu), with_one_nan(on_gpu))
                       : is_right(cpu_input, dim, on_gpu);
}

std::span<const Operation> operations() {
  return kOperations;
}

bool same_bits(const Results& a, const Results& b) {
  return std::equal(a.begin(), a.end(), b.begin(), [](const Tensor& left, const Tensor& right) {
    if (!left.defined() || !right.defined()) return left.defined() == right.defined();
    if (left.sizes() != right.sizes() || left.scalar_type() != right.scalar_type()) return false;
    return left.numel() == 0 ||
           std::memcmp(left.cpu().contiguous().const_data_ptr(),
                       right.cpu().contiguous().const_data_ptr(), left.nbytes()) == 0;
  });
}

}  // namespace thops::bench
