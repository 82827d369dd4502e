// The public filters that choose elements of a window: ranks, quantiles and the mode.
#include <c10/util/accumulate.h>

#include <cmath>

#include "ops/filters/choice.h"
#include "ops/filters/linear.h"
#include "ops/support/fractions.h"
#include "thops/fusion.h"

namespace thops {

using at::Scalar;
using at::Tensor;

namespace ops {
namespace {

// The kernels for runs want those to be long, which an added dim would not leave them.
bool has_plain_windows(const FilterCall& call) {
  return !call.options.footprint && !call.ignores_nan();
}

Tensor choose_in(const FilterCall& call, at::OptionalIntArrayRef size, Choice choice) {
  const Frame frame(call, call.window(size), has_plain_windows(call) && choice.kind != "mode");
  const WindowSpec spec = WindowSpec::of(call, frame);
  check_rank(call.op, choice.rank, c10::multiply_integers(frame.window));
  return frame.finish(
      choose(frame.input, spec, call.options.footprint, choice, call.ignores_nan()));
}

Tensor median_in(const FilterCall& call, at::OptionalIntArrayRef size) {
  return choose_in(call, size, {});
}

Tensor rank_in(const FilterCall& call, at::OptionalIntArrayRef size, int64_t rank) {
  return choose_in(call, size, {.rank = rank});
}

Tensor minimum_in(const FilterCall& call, at::OptionalIntArrayRef size) {
  return choose_in(call, size, {.rank = 0});
}

Tensor maximum_in(const FilterCall& call, at::OptionalIntArrayRef size) {
  return choose_in(call, size, {.rank = -1});
}

Tensor mode_in(const FilterCall& call, at::OptionalIntArrayRef size) {
  return choose_in(call, size, {.kind = "mode"});
}

// The steps are those of interpolate(), so a window gets the value that quantile() gives it.
std::string interpolation_program(bool takes_midpoints, at::ScalarType dtype) {
  std::string program =
      "below, above, count, q -> low = float64(below); high = float64(above); gap = high - low;"
      "place = q * (float64(count) - 1); weight = place - floor(place);";
  if (takes_midpoints) program += "weight = float64(weight > 0) / 2;";
  program +=
      "near = where(weight < 0.5, low + weight * gap, high - (1 - weight) * gap);"
      "far = low * (1 - weight) + high * weight;";
  return program.append(at::isFloatingType(dtype) ? c10::getDtypeNames(dtype).first : "")
      .append("(where(count == 0, nan, where(low == high, low, where(gap == inf, far, near))))");
}

Tensor quantile_in(const FilterCall& call, at::OptionalIntArrayRef size, double q,
                   std::string_view interpolation) {
  const Interpolation method = parse_interpolation(call.op, interpolation);
  TORCH_CHECK(q >= 0 && q <= 1, "thops::", call.op, "(): q is ", q, ", but must be from 0 to 1");
  const Frame frame(call, call.window(size), has_plain_windows(call));
  const WindowSpec spec = WindowSpec::of(call, frame);
  const at::ScalarType dtype = call.options.dtype.value_or(
      call.input.is_floating_point() ? call.input.scalar_type() : at::kDouble);
  const auto rounded = [&](std::string_view kind) {
    return choose(frame.input, spec, call.options.footprint, {.kind = kind, .fraction = q},
                  call.ignores_nan());
  };
  if (method != Interpolation::Linear && method != Interpolation::Midpoint)
    return frame.finish(converted(rounded(interpolation), dtype));
  const int64_t count = c10::multiply_integers(frame.window);
  const double place = q * static_cast<double>(count - 1);
  if (has_plain_windows(call) && !call.ignores_border() && place == std::floor(place))
    return frame.finish(converted(rounded("lower"), dtype));
  const Tensor counts = weight_of_present(call, frame, window_sum(call, frame),
                                          count <= 1 << 24 ? at::kFloat : at::kDouble);
  return frame.finish(thops::fused(interpolation_program(method == Interpolation::Midpoint, dtype),
                                   {rounded("lower"), rounded("higher"), counts}, {q})[0]);
}

Tensor plain_median(const Tensor& self, at::IntArrayRef size, std::string_view border,
                    const Scalar& value, bool ignore_nan) {
  return median_in({"median_filter", self, border, value, {.ignore_nan = ignore_nan}}, size);
}

Tensor plain_rank(const Tensor& self, at::IntArrayRef size, int64_t rank, std::string_view border,
                  const Scalar& value, bool ignore_nan) {
  return rank_in({"rank_filter", self, border, value, {.ignore_nan = ignore_nan}}, size, rank);
}

Tensor plain_minimum(const Tensor& self, at::IntArrayRef size, std::string_view border,
                     const Scalar& value) {
  return minimum_in({"min_filter", self, border, value}, size);
}

Tensor plain_maximum(const Tensor& self, at::IntArrayRef size, std::string_view border,
                     const Scalar& value) {
  return maximum_in({"max_filter", self, border, value}, size);
}

constexpr Operator<plain_median> kPlainMedian(
    "median_filter(Tensor self, int[2] size, *, "
    "str border=\"reflect\", Scalar value=0, bool ignore_nan=False) -> Tensor");
constexpr Operator<plain_rank> kPlainRank(
    "rank_filter(Tensor self, int[2] size, int rank, *, "
    "str border=\"reflect\", Scalar value=0, bool ignore_nan=False) -> Tensor");
constexpr Operator<plain_minimum> kPlainMinimum(
    "min_filter(Tensor self, int[2] size, *, str border=\"reflect\", Scalar value=0) -> Tensor");
constexpr Operator<plain_maximum> kPlainMaximum(
    "max_filter(Tensor self, int[2] size, *, str border=\"reflect\", Scalar value=0) -> Tensor");

constexpr KeywordFilter<median_in> kMedian(
    "median_filter.options(Tensor self, int[2]? size=None, " THOPS_FILTER_KEYWORDS);
constexpr KeywordFilter<rank_in> kRank(
    "rank_filter.options(Tensor self, int[2]? size, int rank, " THOPS_FILTER_KEYWORDS);
constexpr KeywordFilter<minimum_in> kMinimum(
    "min_filter.options(Tensor self, int[2]? size=None, " THOPS_FILTER_KEYWORDS);
constexpr KeywordFilter<maximum_in> kMaximum(
    "max_filter.options(Tensor self, int[2]? size=None, " THOPS_FILTER_KEYWORDS);
constexpr KeywordFilter<mode_in> kMode(
    "mode_filter(Tensor self, int[2]? size=None, " THOPS_FILTER_KEYWORDS);
constexpr KeywordFilter<quantile_in> kQuantile(
    "quantile_filter(Tensor self, int[2]? size, float q, str "
    "interpolation=\"linear\", " THOPS_FILTER_KEYWORDS);

}  // namespace

TORCH_LIBRARY_FRAGMENT(thops, library) {
  kPlainMedian.define_composite(library);
  kPlainRank.define_composite(library);
  kPlainMinimum.define_composite(library);
  kPlainMaximum.define_composite(library);
  kMedian.define_composite(library);
  kRank.define_composite(library);
  kMinimum.define_composite(library);
  kMaximum.define_composite(library);
  kMode.define_composite(library);
  kQuantile.define_composite(library);
}

}  // namespace ops

Tensor median_filter(const Tensor& self, const Window& size, const Outside& outside,
                     bool ignore_nan) {
  return median_filter(self, size, outside, WindowOptions{.ignore_nan = ignore_nan});
}

Tensor median_filter(const Tensor& self, const Window& size, const Outside& outside,
                     const WindowOptions& options) {
  return ops::kMedian(self, ops::size_of(size), outside, options);
}

Tensor rank_filter(const Tensor& self, const Window& size, int64_t rank, const Outside& outside,
                   bool ignore_nan) {
  return rank_filter(self, size, rank, outside, WindowOptions{.ignore_nan = ignore_nan});
}

Tensor rank_filter(const Tensor& self, const Window& size, int64_t rank, const Outside& outside,
                   const WindowOptions& options) {
  return ops::kRank(self, ops::size_of(size), rank, outside, options);
}

Tensor min_filter(const Tensor& self, const Window& size, const Outside& outside) {
  return min_filter(self, size, outside, {});
}

Tensor min_filter(const Tensor& self, const Window& size, const Outside& outside,
                  const WindowOptions& options) {
  return ops::kMinimum(self, ops::size_of(size), outside, options);
}

Tensor max_filter(const Tensor& self, const Window& size, const Outside& outside) {
  return max_filter(self, size, outside, {});
}

Tensor max_filter(const Tensor& self, const Window& size, const Outside& outside,
                  const WindowOptions& options) {
  return ops::kMaximum(self, ops::size_of(size), outside, options);
}

Tensor quantile_filter(const Tensor& self, const Window& size, double q,
                       std::string_view interpolation, const Outside& outside,
                       const WindowOptions& options) {
  return ops::kQuantile(self, ops::size_of(size), q, interpolation, outside, options);
}

Tensor mode_filter(const Tensor& self, const Window& size, const Outside& outside,
                   const WindowOptions& options) {
  return ops::kMode(self, ops::size_of(size), outside, options);
}

}  // namespace thops
