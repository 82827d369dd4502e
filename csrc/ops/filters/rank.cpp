// median_filter, rank_filter, min_filter and max_filter.
#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <c10/util/accumulate.h>

#include <cmath>

#include "core/filters/rank_gradient.h"
#include "ops/filters/arguments.h"
#include "ops/filters/memory_format.h"
#include "ops/support/autograd.h"
#include "ops/support/checks.h"
#include "ops/support/device.h"
#include "ops/support/registration.h"
#include "thops/filters.h"

namespace thops {

using at::Scalar;
using at::Tensor;

namespace ops {
namespace {

// A float is rounded to the dtype. An integer must be one of the dtype's.
int64_t value_bits(const char* op, at::ScalarType type, const Scalar& value) {
  const double number = real_value(op, value);
  if (type == at::kDouble) return bits_as<int64_t>(number);
  if (type == at::kFloat) return bits_as<int32_t>(static_cast<float>(number));
  if (type == at::kHalf) return convert<Float16>(number).bits;
  if (type == at::kBFloat16) return convert<BFloat16>(number).bits;
  const int bits = type == at::kBool ? 1 : 8 * static_cast<int>(at::elementSize(type));
  const bool is_signed = !is_unsigned(*kernel_dtype(type));
  const uint64_t highest = UINT64_MAX >> (64 - bits + is_signed);
  const int64_t lowest = is_signed ? -static_cast<int64_t>(highest) - 1 : 0;
  const bool is_whole = !value.isFloatingPoint() ||
                        (number == std::floor(number) && number >= -0x1p63 && number < 0x1p64);
  TORCH_CHECK(is_whole && (number < 0 ? value.toLong() >= lowest : value.toUInt64() <= highest),
              "thops::", op, "(): value is ", number, ", but must be a whole number from ", lowest,
              " to ", highest, " for dtype ", type);
  return number < 0 ? value.toLong() : static_cast<int64_t>(value.toUInt64());
}

WindowRank checked_rule(const char* op, const Tensor& input, at::IntArrayRef window,
                        std::optional<int64_t> rank, bool ignore_nan) {
  const int64_t count = c10::multiply_integers(window);
  TORCH_CHECK_INDEX(rank.value_or(0) >= -count && rank.value_or(0) < count, "thops::", op,
                    "(): rank is ", rank.value_or(0), ", but must be in [", -count, ", ", count - 1,
                    "] for a window of size ", window);
  return {count, rank.value_or(0), !rank, ignore_nan && input.is_floating_point()};
}

// `planned` keeps the problem's input alive.
RankProblem problem_for(const char* op, const PlannedFilter& planned, void* output,
                        const Scalar& value) {
  const Tensor& input = planned.input;
  return {
      planned.stencil,
      input.const_data_ptr(),
      output,
      real_dtype(op, input),
      planned.stencil.border == Border::Constant ? value_bits(op, input.scalar_type(), value) : 0,
      {}};
}

// No rank is the median.
Tensor rank_compute(const Tensor& input, at::IntArrayRef window, std::string_view border,
                    const Scalar& value, std::optional<int64_t> rank, bool ignore_nan) {
  constexpr char kOp[] = "_rank_filter";
  check_window(kOp, input, window);
  Tensor result = empty_on_device_of(input, input.sym_sizes(), input.scalar_type());
  if (input.is_meta() || input.numel() == 0) return result;
  const PlannedFilter planned = plan_filter(input, window, parse_border(kOp, border));
  RankProblem problem = problem_for(kOp, planned, result.mutable_data_ptr(), value);
  problem.rule = checked_rule(kOp, input, window, rank, ignore_nan);
  run_kernel(input.device(), problem);
  return result;
}

void check_twin(const char* op, const Tensor& image, const Tensor& twin, at::ScalarType dtype) {
  TORCH_CHECK(twin.sizes() == image.sizes() && twin.device() == image.device() &&
                  twin.scalar_type() == dtype,
              "thops::", op,
              "(): the second tensor must have the shape and device of the first, and dtype ",
              dtype);
}

Tensor sources_compute(const Tensor& input, const Tensor& result, at::IntArrayRef window,
                       std::string_view border, const Scalar& value, int64_t extreme) {
  constexpr char kOp[] = "_window_sources";
  check_window(kOp, input, window);
  Tensor sources = empty_on_device_of(input, input.sym_sizes(), at::kLong);
  if (input.is_meta() || input.numel() == 0) return sources;
  check_twin(kOp, input, result, input.scalar_type());
  const PlannedFilter planned = plan_filter(input, window, parse_border(kOp, border));
  const Tensor results = result.contiguous();
  const SourcesProblem problem{
      problem_for(kOp, planned, const_cast<void*>(results.const_data_ptr()), value),
      sources.mutable_data_ptr<int64_t>(), (extreme > 0) - (extreme < 0)};
  run_kernel(input.device(), problem);
  return sources;
}

// Each pixel sends its amount to its source, or takes its source's.
Tensor move_compute(const Tensor& amounts, const Tensor& sources, at::IntArrayRef window,
                    std::string_view border, bool to_sources) {
  constexpr char kOp[] = "_move_along_sources";
  check_window(kOp, amounts, window);
  if (amounts.is_meta() || amounts.numel() == 0)
    return empty_on_device_of(amounts, amounts.sym_sizes(), amounts.scalar_type());
  check_twin(kOp, amounts, sources, at::kLong);
  if (!to_sources) {
    const Tensor own = at::arange(sources.numel(), sources.options());
    const Tensor distances = sources.flatten();
    return amounts.take((own + distances).clamp(0, sources.numel() - 1))
        .masked_fill(distances == kFromConstant, 0)
        .view(amounts.sizes());
  }
  const at::ScalarType dtype = work_dtype(amounts.scalar_type());
  const auto [dense, stencil] =
      plan_filter(amounts.to(dtype).contiguous(), window, parse_border(kOp, border));
  const Tensor distances = sources.contiguous();
  const Tensor totals = empty_on_device_of(amounts, amounts.sym_sizes(), dtype);
  const ScatterProblem problem{stencil, dtype == at::kDouble, dense.const_data_ptr(),
                               distances.const_data_ptr<int64_t>(), totals.mutable_data_ptr()};
  run_kernel(amounts.device(), problem);
  return totals.to(amounts.scalar_type());
}

constexpr Operator<rank_compute> kRank(
    "_rank_filter(Tensor input, int[] window, str border, Scalar value, int? rank, "
    "bool ignore_nan) -> Tensor");
constexpr Operator<sources_compute> kSources(
    "_window_sources(Tensor input, Tensor result, int[] window, str border, "
    "Scalar value, int extreme=0) -> Tensor");
constexpr Operator<move_compute> kMove(
    "_move_along_sources(Tensor amounts, Tensor sources, int[] window, str border, "
    "bool to_sources) -> Tensor");

// For a `result` that is `input` moved along the sources that `find(saved)` gives.
template <class Find>
void differentiate_move(const Tensor& result, const Tensor& input, const Tensor& saved,
                        bool saves_result, at::IntArrayRef window, std::string_view border,
                        bool to_sources, const Scalar& value, int64_t extreme, const Find& find) {
  if (!wants_derivative(input)) return;
  const auto move = [find, window = window.vec(), border = std::string(border)](
                        const Tensor& amounts, const Tensors& kept, bool direction) {
    return kMove(amounts, find(kept, window, border), window, border, direction);
  };
  const auto backward = [move, to_sources](const Tensor& grad, const Tensors& kept,
                                           const std::vector<bool>&) {
    return Tensors{move(grad, kept, !to_sources)};
  };
  const auto tangent = [&](const Tensors& tangents, const Tensors& kept) {
    return move(tangents[0], kept, to_sources);
  };
  attach_derivatives(result, {"ThopsRankFilterBackward",
                              {input},
                              {saved},
                              saves_result,
                              backward,
                              tangent,
                              {window, border, to_sources, saves_result, value, extreme}});
}

Tensor rank_autograd(const Tensor& input, at::IntArrayRef window, std::string_view border,
                     const Scalar& value, std::optional<int64_t> rank, bool ignore_nan) {
  Tensor result =
      below_autograd([&] { return kRank(input, window, border, value, rank, ignore_nan); });
  const int64_t count = c10::multiply_integers(window);
  const WindowRank rule{count, rank.value_or(0), !rank, ignore_nan};
  const int64_t extreme = rule.is_maximum() ? 1 : (rule.is_minimum() ? -1 : 0);
  differentiate_move(
      result, input, input, true, window, border, false, value, extreme,
      [value, extreme](const Tensors& saved, at::IntArrayRef sizes, std::string_view name) {
        return kSources(saved[0], saved[1], sizes, name, value, extreme);
      });
  return result;
}

Tensor sources_autograd(const Tensor& input, const Tensor& result, at::IntArrayRef window,
                        std::string_view border, const Scalar& value, int64_t extreme) {
  return below_autograd([&] { return kSources(input, result, window, border, value, extreme); });
}

Tensor move_autograd(const Tensor& amounts, const Tensor& sources, at::IntArrayRef window,
                     std::string_view border, bool to_sources) {
  Tensor result =
      below_autograd([&] { return kMove(amounts, sources, window, border, to_sources); });
  differentiate_move(
      result, amounts, sources, false, window, border, to_sources, 0, 0,
      [](const Tensors& saved, at::IntArrayRef, std::string_view) { return saved[0]; });
  return result;
}

Tensor rank_vmap(const Tensor& input, at::IntArrayRef window, std::string_view border,
                 const Scalar& value, std::optional<int64_t> rank, bool ignore_nan) {
  return vmap_filter({input}, {}, false, [&](const Tensors& images, const Tensors&) {
    return kRank(images[0], window, border, value, rank, ignore_nan);
  });
}

Tensor sources_vmap(const Tensor& input, const Tensor& result, at::IntArrayRef window,
                    std::string_view border, const Scalar& value, int64_t extreme) {
  return vmap_filter({input, result}, {}, false, [&](const Tensors& images, const Tensors&) {
    return kSources(images[0], images[1], window, border, value, extreme);
  });
}

Tensor move_vmap(const Tensor& amounts, const Tensor& sources, at::IntArrayRef window,
                 std::string_view border, bool to_sources) {
  return vmap_filter({amounts, sources}, {}, false, [&](const Tensors& images, const Tensors&) {
    return kMove(images[0], images[1], window, border, to_sources);
  });
}

Tensor checked_rank_filter(const char* op, const Tensor& self, at::IntArrayRef size,
                           std::string_view border, const Scalar& value,
                           std::optional<int64_t> rank, bool ignore_nan) {
  real_dtype(op, self);
  const Sizes window = checked_window(op, self, size);
  checked_rule(op, self, window, rank, ignore_nan);
  if (parse_border(op, border) == Border::Constant) value_bits(op, self.scalar_type(), value);
  return kRank(self, window, border, value, rank, ignore_nan);
}

Tensor median_composite(const Tensor& self, at::IntArrayRef size, std::string_view border,
                        const Scalar& value, bool ignore_nan) {
  return checked_rank_filter("median_filter", self, size, border, value, std::nullopt, ignore_nan);
}

Tensor rank_composite(const Tensor& self, at::IntArrayRef size, int64_t rank,
                      std::string_view border, const Scalar& value, bool ignore_nan) {
  return checked_rank_filter("rank_filter", self, size, border, value, rank, ignore_nan);
}

Tensor min_composite(const Tensor& self, at::IntArrayRef size, std::string_view border,
                     const Scalar& value) {
  return checked_rank_filter("min_filter", self, size, border, value, 0, false);
}

Tensor max_composite(const Tensor& self, at::IntArrayRef size, std::string_view border,
                     const Scalar& value) {
  return checked_rank_filter("max_filter", self, size, border, value, -1, false);
}

constexpr PublicFilter<median_composite> kMedianFilter(
    "median_filter(Tensor self, int[2] size, *, "
    "str border=\"reflect\", Scalar value=0, bool ignore_nan=False) -> Tensor");
constexpr PublicFilter<rank_composite> kRankFilter(
    "rank_filter(Tensor self, int[2] size, int rank, *, "
    "str border=\"reflect\", Scalar value=0, bool ignore_nan=False) -> Tensor");
constexpr PublicFilter<min_composite> kMinFilter(
    "min_filter(Tensor self, int[2] size, *, str border=\"reflect\", Scalar value=0) -> Tensor");
constexpr PublicFilter<max_composite> kMaxFilter(
    "max_filter(Tensor self, int[2] size, *, str border=\"reflect\", Scalar value=0) -> Tensor");

}  // namespace

TORCH_LIBRARY_FRAGMENT(thops, library) {
  kRank.define_kernel(library, rank_autograd, rank_vmap);
  kSources.define_kernel(library, sources_autograd, sources_vmap);
  kMove.define_kernel(library, move_autograd, move_vmap);
  kMedianFilter.define_composite(library);
  kRankFilter.define_composite(library);
  kMinFilter.define_composite(library);
  kMaxFilter.define_composite(library);
}

}  // namespace ops

Tensor median_filter(const Tensor& self, const Window& size, const Outside& outside,
                     bool ignore_nan) {
  return ops::kMedianFilter(self, size.sizes(), outside.border, outside.value, ignore_nan);
}

Tensor median_filter(const Tensor& self, const Window& size, const Outside& outside,
                     bool ignore_nan, at::MemoryFormat memory_format) {
  return ops::kMedianFilter(self, size.sizes(), outside.border, outside.value, ignore_nan,
                            memory_format);
}

Tensor rank_filter(const Tensor& self, const Window& size, int64_t rank, const Outside& outside,
                   bool ignore_nan) {
  return ops::kRankFilter(self, size.sizes(), rank, outside.border, outside.value, ignore_nan);
}

Tensor rank_filter(const Tensor& self, const Window& size, int64_t rank, const Outside& outside,
                   bool ignore_nan, at::MemoryFormat memory_format) {
  return ops::kRankFilter(self, size.sizes(), rank, outside.border, outside.value, ignore_nan,
                          memory_format);
}

Tensor min_filter(const Tensor& self, const Window& size, const Outside& outside) {
  return ops::kMinFilter(self, size.sizes(), outside.border, outside.value);
}

Tensor min_filter(const Tensor& self, const Window& size, const Outside& outside,
                  at::MemoryFormat memory_format) {
  return ops::kMinFilter(self, size.sizes(), outside.border, outside.value, memory_format);
}

Tensor max_filter(const Tensor& self, const Window& size, const Outside& outside) {
  return ops::kMaxFilter(self, size.sizes(), outside.border, outside.value);
}

Tensor max_filter(const Tensor& self, const Window& size, const Outside& outside,
                  at::MemoryFormat memory_format) {
  return ops::kMaxFilter(self, size.sizes(), outside.border, outside.value, memory_format);
}

}  // namespace thops
