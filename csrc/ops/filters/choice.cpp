#include "ops/filters/choice.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <c10/util/accumulate.h>

#include <cmath>

#include "core/filters/mode.h"
#include "ops/support/autograd.h"
#include "ops/support/checks.h"
#include "ops/support/device.h"

namespace thops::ops {
namespace {

using at::Scalar;
using at::Tensor;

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

// What a window with no element gives. For an extremum that is what every element beats.
int64_t bits_of_nothing(at::ScalarType type, const WindowRank& rule, bool is_mode) {
  int extreme = rule.rank == -1 ? 1 : rule.extreme();  // one element is both extremes
  if (is_mode || rule.ignores_nan) extreme = 0;
  if (at::isFloatingType(type))
    return value_bits("", type, extreme == 0 ? NAN : -extreme * INFINITY);
  if (extreme == 0) return 0;
  if (type == at::kBool) return extreme < 0;
  const DType dtype = *kernel_dtype(type);
  const int64_t lowest = is_unsigned(dtype) ? 0 : INT64_MIN >> (64 - 8 * width_of(dtype));
  return extreme > 0 ? lowest : ~lowest;
}

WindowRank rule_for(const char* op, const Choice& choice, int64_t count, bool ignores_nan) {
  constexpr std::string_view kKinds[] = {"rank", "lower", "higher", "nearest", "mode"};
  const auto* found = std::ranges::find(kKinds, choice.kind);
  TORCH_CHECK_VALUE(found != std::end(kKinds) && choice.fraction >= 0 && choice.fraction <= 1,
                    "thops::", op, "(): the kind or the fraction is not known");
  check_rank("rank_filter", choice.rank, count);
  const auto rounding = static_cast<Rounding>(choice.kind == "mode" ? 0 : found - kKinds);
  return {
      count,    choice.rank.value_or(0), !choice.rank && rounding == Rounding::None, ignores_nan,
      rounding, choice.fraction};
}

// A problem, with the memory that it points to. Where another border or a whole window gives the
// same results, it has those, as their kernels are faster.
class PlannedChoice {
 public:
  RankProblem problem{};

  PlannedChoice(const char* op, const Tensor& input, void* output, const WindowSpec& spec,
                const OptionalTensor& footprint)
      : op_(op),
        planned_(
            plan_filter(input, spec.window, parse_border(op, spec.border, true), spec.origin)) {
    problem = {
        planned_.stencil, planned_.input.const_data_ptr(), output, real_dtype(op, input), 0, {}};
    problem.ignores_border = spec.border == kIgnoredBorder;
    if (spec.border == "constant")
      problem.value_bits = value_bits(op, input.scalar_type(), spec.value);
    problem.rule.count = problem.stencil.window_count();
    if (!footprint) return;
    const Tensor mask = footprint_mask(op, *footprint, spec.window);
    runs_ = runs_of(problem.stencil, static_cast<const uint8_t*>(mask.const_data_ptr()));
    problem.rule.count = Footprint(runs_).elements();
    if (problem.rule.count < problem.stencil.window_count()) problem.footprint = Footprint(runs_);
  }

  bool is_whole() const { return problem.footprint.count == 0; }

  // The edge of a whole window holds its extremum as often as it likes.
  void replicate_edges() {
    problem.ignores_border = false;
    problem.stencil.border = Border::Replicate;
  }

  void cut_window_to_image() {
    if (!is_whole() || !problem.ignores_border) return;
    problem.stencil = with_windows_clipped(problem.stencil);
    problem.rule.count = problem.stencil.window_count();
  }

  void list_runs() {
    if (!is_whole()) return;
    TORCH_CHECK(problem.rule.count <= kMaxFootprint, "thops::", op_, "(): the window has ",
                problem.rule.count, " elements, but may have at most ", kMaxFootprint,
                " in this call");
    runs_ = runs_of(problem.stencil, nullptr);
    problem.footprint = Footprint(runs_);
  }

 private:
  const char* op_;
  PlannedFilter planned_;
  std::vector<FootprintRun> runs_;
};

// The kernels for runs can skip NaNs in an extremum, at a cost for each row of the window.
bool pays_to_list_runs(const Stencil& stencil) {
  const auto& [z, y, x] = stencil.axes;
  return int64_t{z.window} * y.window <= 512 && x.window <= 2 * x.size + 1 &&
         stencil.window_count() <= kMaxFootprint;
}

Tensor choice_compute(const Tensor& input, const WindowSpec& spec, const OptionalTensor& footprint,
                      Choice choice, bool ignore_nan) {
  const bool is_mode = choice.kind == "mode";
  const char* op = is_mode ? "mode_filter" : "rank_filter";
  check_window(op, input, spec.window);
  Tensor result = empty_on_device_of(input, input.sym_sizes(), input.scalar_type());
  if (input.is_meta() || input.numel() == 0) return result;
  PlannedChoice planned(op, is_mode ? with_dense_rows(input) : input, result.mutable_data_ptr(),
                        spec, footprint);
  RankProblem& problem = planned.problem;
  problem.rule = rule_for(op, choice, problem.rule.count, ignore_nan && input.is_floating_point());
  planned.cut_window_to_image();
  if (problem.ignores_border)
    problem.value_bits = bits_of_nothing(input.scalar_type(), problem.rule, is_mode);
  if (is_mode) {
    planned.list_runs();
    run_kernel(input.device(), ModeFilterProblem{problem});
    return result;
  }
  const bool is_extremum = problem.rule.extreme() != 0;
  // The constant is then a NaN, which is left out like any other.
  if (problem.rule.ignores_nan) problem.ignores_border = false;
  if (problem.ignores_border && is_extremum && planned.is_whole()) planned.replicate_edges();
  if (problem.ignores_border ||
      (problem.rule.ignores_nan && is_extremum && pays_to_list_runs(problem.stencil)))
    planned.list_runs();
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
                       std::string_view border, const Scalar& value, int64_t extreme,
                       at::IntArrayRef origin, const OptionalTensor& footprint) {
  constexpr char kOp[] = "_window_sources";
  check_window(kOp, input, window);
  Tensor sources = empty_on_device_of(input, input.sym_sizes(), at::kLong);
  if (input.is_meta() || input.numel() == 0) return sources;
  check_twin(kOp, input, result, input.scalar_type());
  const Tensor results = result.contiguous();
  PlannedChoice planned(kOp, footprint ? with_dense_rows(input) : input,
                        const_cast<void*>(results.const_data_ptr()),
                        {window.vec(), origin.vec(), std::string(border), value}, footprint);
  planned.cut_window_to_image();
  // A copy of the edge comes just before the pixel that it copies, so the first source is the same.
  if (planned.problem.ignores_border && planned.is_whole()) planned.replicate_edges();
  const SourcesProblem problem{planned.problem, sources.mutable_data_ptr<int64_t>(),
                               (extreme > 0) - (extreme < 0)};
  run_kernel(input.device(), problem);
  return sources;
}

Tensor move_compute(const Tensor& amounts, const Tensor& sources, at::IntArrayRef window,
                    std::string_view border, bool to_sources, at::IntArrayRef origin) {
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
      plan_filter(amounts.to(dtype).contiguous(), window, parse_border(kOp, border, true), origin);
  const Tensor distances = sources.contiguous();
  const Tensor totals = empty_on_device_of(amounts, amounts.sym_sizes(), dtype);
  const ScatterProblem problem{stencil, dtype == at::kDouble, dense.const_data_ptr(),
                               distances.const_data_ptr<int64_t>(), totals.mutable_data_ptr()};
  run_kernel(amounts.device(), problem);
  return totals.to(amounts.scalar_type());
}

// Gives `Function` the operator's signature.
template <auto Function>
Tensor with_choice(const Tensor& input, at::IntArrayRef window, std::string_view border,
                   const Scalar& value, std::optional<int64_t> rank, bool ignore_nan,
                   at::IntArrayRef origin, const OptionalTensor& footprint, std::string_view kind,
                   double fraction) {
  return Function(input, {window.vec(), origin.vec(), std::string(border), value}, footprint,
                  {kind, rank, fraction}, ignore_nan);
}

constexpr Operator<with_choice<choice_compute>> kChoose(
    "_rank_filter(Tensor input, int[] window, str border, Scalar value, int? rank, "
    "bool ignore_nan, int[] origin=[], Tensor? footprint=None, str kind=\"rank\", "
    "float fraction=0.) -> Tensor");
constexpr Operator<sources_compute> kSources(
    "_window_sources(Tensor input, Tensor result, int[] window, str border, "
    "Scalar value, int extreme=0, int[] origin=[], Tensor? footprint=None) -> Tensor");
constexpr Operator<move_compute> kMove(
    "_move_along_sources(Tensor amounts, Tensor sources, int[] window, str border, "
    "bool to_sources, int[] origin=[]) -> Tensor");

Tensors as_list(const OptionalTensor& tensor) {
  return tensor ? Tensors{*tensor} : Tensors{};
}

OptionalTensor first_of(const Tensors& tensors) {
  return tensors.empty() ? std::nullopt : OptionalTensor(tensors[0]);
}

// For a `result` that is `input` moved along the sources that `find(saved)` gives.
template <class Find>
void differentiate_move(const Tensor& result, const Tensor& input, const Tensors& saved,
                        bool saves_result, const WindowSpec& spec, bool to_sources, int64_t extreme,
                        const Find& find) {
  if (!wants_derivative(input)) return;
  const auto backward = [find, spec, to_sources](const Tensor& grad, const Tensors& kept,
                                                 const std::vector<bool>&) {
    return Tensors{move_along_sources(grad, find(kept), spec, !to_sources)};
  };
  const auto tangent = [&](const Tensors& tangents, const Tensors& kept) {
    return move_along_sources(tangents[0], find(kept), spec, to_sources);
  };
  attach_derivatives(result, {"ThopsRankFilterBackward",
                              {input},
                              saved,
                              saves_result,
                              backward,
                              tangent,
                              {spec.window, spec.origin, spec.border, spec.value, to_sources,
                               saves_result, extreme}});
}

Tensor choice_autograd(const Tensor& input, const WindowSpec& spec, const OptionalTensor& footprint,
                       Choice choice, bool ignore_nan) {
  Tensor result =
      below_autograd([&] { return choose(input, spec, footprint, choice, ignore_nan); });
  if (!wants_derivative(input)) return result;
  const bool is_plain = !footprint && !ignore_nan && choice.kind != "mode";
  const int64_t extreme =
      is_plain ? rule_for("", choice, c10::multiply_integers(spec.window), false).extreme() : 0;
  Tensors saved = as_list(footprint);
  saved.push_back(input);
  // The search has to meet the border that the filter met.
  const bool has_nan_border = ignore_nan && spec.border == kIgnoredBorder && choice.kind != "mode";
  const WindowSpec seen =
      has_nan_border ? WindowSpec{spec.window, spec.origin, "constant", NAN} : spec;
  differentiate_move(result, input, saved, true, seen, false, extreme,
                     [spec = seen, extreme](const Tensors& kept) {
                       return kSources(kept.end()[-2], kept.back(), spec.window, spec.border,
                                       spec.value, extreme, spec.origin,
                                       kept.size() > 2 ? first_of(kept) : std::nullopt);
                     });
  return result;
}

Tensor move_autograd(const Tensor& amounts, const Tensor& sources, at::IntArrayRef window,
                     std::string_view border, bool to_sources, at::IntArrayRef origin) {
  Tensor result =
      below_autograd([&] { return kMove(amounts, sources, window, border, to_sources, origin); });
  differentiate_move(result, amounts, {sources}, false,
                     {window.vec(), origin.vec(), std::string(border), 0}, to_sources, 0,
                     [](const Tensors& saved) { return saved[0]; });
  return result;
}

Tensor choice_vmap(const Tensor& input, const WindowSpec& spec, const OptionalTensor& footprint,
                   Choice choice, bool ignore_nan) {
  return vmap_filter({input}, as_list(footprint), false,
                     [&](const Tensors& images, const Tensors& masks) {
                       return choose(images[0], spec, first_of(masks), choice, ignore_nan);
                     });
}

Tensor sources_vmap(const Tensor& input, const Tensor& result, at::IntArrayRef window,
                    std::string_view border, const Scalar& value, int64_t extreme,
                    at::IntArrayRef origin, const OptionalTensor& footprint) {
  return vmap_filter({input, result}, as_list(footprint), false,
                     [&](const Tensors& images, const Tensors& masks) {
                       return kSources(images[0], images[1], window, border, value, extreme, origin,
                                       first_of(masks));
                     });
}

Tensor move_vmap(const Tensor& amounts, const Tensor& sources, at::IntArrayRef window,
                 std::string_view border, bool to_sources, at::IntArrayRef origin) {
  return vmap_filter({amounts, sources}, {}, false, [&](const Tensors& images, const Tensors&) {
    return kMove(images[0], images[1], window, border, to_sources, origin);
  });
}

}  // namespace

WindowSpec WindowSpec::of(const FilterCall& call, const Frame& frame) {
  real_dtype(call.op, call.input);
  parse_border(call.op, call.border, /*may_be_ignored=*/true);
  if (call.border == "constant") value_bits(call.op, frame.input.scalar_type(), call.value);
  return {frame.window, frame.origin, std::string(call.border), call.value};
}

Tensor choose(const Tensor& input, const WindowSpec& spec, const OptionalTensor& footprint,
              Choice choice, bool ignore_nan) {
  return kChoose(input, spec.window, spec.border, spec.value, choice.rank, ignore_nan, spec.origin,
                 footprint && footprint->requires_grad() ? footprint->detach() : footprint,
                 choice.kind, choice.fraction);
}

Tensor move_along_sources(const Tensor& amounts, const Tensor& sources, const WindowSpec& spec,
                          bool to_sources) {
  return kMove(amounts, sources, spec.window, spec.border, to_sources, spec.origin);
}

void check_rank(const char* op, std::optional<int64_t> rank, int64_t count) {
  TORCH_CHECK_INDEX(rank.value_or(0) >= -count && rank.value_or(0) < count, "thops::", op,
                    "(): rank is ", rank.value_or(0), ", but must be in [", -count, ", ", count - 1,
                    "] for a window of ", count, " elements");
}

TORCH_LIBRARY_FRAGMENT(thops, library) {
  kChoose.define_kernel(library, with_choice<choice_autograd>, with_choice<choice_vmap>);
  kSources.define_kernel(library, nullptr, sources_vmap);
  kSources.skip_autograd(library);
  kMove.define_kernel(library, move_autograd, move_vmap);
}

}  // namespace thops::ops
