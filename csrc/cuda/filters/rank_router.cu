#include <bit>

#include "core/filters/rank_network.h"
#include "core/tuning/routing.h"
#include "cuda/filters/generator.h"
#include "cuda/filters/mask_plan.h"
#include "cuda/filters/pixels.cuh"
#include "cuda/filters/strategies.h"
#include "cuda/runtime/kernels.h"

namespace thops::cuda {
namespace {

void route_pass(Context& context, const RankProblem& pass, bool is_minimum, int* needs_restoring) {
  const int longest = greater(pass.stencil.axes[kY].window, pass.stencil.axes[kX].window);
  route({
      Strategy{.name = "cuda/rank_filter/extremum_tiles",
               .fits = longest <= kMaxTiledExtremum,
               .pays = true,
               .run = [&] { extremum_by_tiles(context, pass, is_minimum, needs_restoring); }},
      Strategy{.name = "cuda/rank_filter/extremum_scans",
               .fits = longest > 1 && longest == pass.stencil.window_count(),
               .pays = true,
               .run = [&] { extremum_by_scans(context, pass, is_minimum, needs_restoring); }},
  });
}

// The axes with short windows share one pass, and each of the others has its own.
void extremum(Context& context, RankProblem problem, int* needs_restoring) {
  const bool is_minimum = problem.rule.is_minimum();
  problem.stencil = with_windows_clipped(problem.stencil);
  AxisSet own_passes = fuses_planes(context, problem.stencil) ? 0 : 1U << kZ;
  for (const int a : {kY, kX})
    own_passes |= (problem.stencil.axes[a].window > kMaxTiledExtremum) << a;
  run_extremum_passes(
      problem, own_passes,
      [&](const RankProblem& pass) { route_pass(context, pass, is_minimum, needs_restoring); },
      [&](int64_t bytes) { return context.scratch<std::byte>(bytes); });
}

// For the strategies that work on keys: run(needs_restoring) returns whether it has done the work.
template <class Run>
bool restoring_bits(Context& context, const RankProblem& problem, Run run) {
  if (!is_floating(problem.dtype)) return run(nullptr);
  int* const needs_restoring = zeroed_scratch<int>(context, 1);
  if (!run(needs_restoring)) return false;
  with_key_type(problem.dtype, [&]<class Key>(Key) {
    if constexpr (sizeof(Key) > 1)
      for_each_pixel(context, RestoreBits<Key>(problem), PixelSet(problem.stencil),
                     needs_restoring);
  });
  return true;
}

void route_extremum(Context& context, const RankProblem& problem) {
  const auto in_passes = [&](int* needs_restoring) {
    extremum(context, problem, needs_restoring);
    return true;
  };
  if (route({Strategy{.name = "cuda/rank_filter/extremum_sweeps",
                      .fits = true,
                      .pays = is_worth_generating(problem.stencil.pixels(), 40),
                      .run = [&] { return extremum_by_sweeps(context, problem); }}}) == nullptr)
    restoring_bits(context, problem, in_passes);
}

bool slices_beat_masks(const RankProblem& problem) {
  const int bytes = width_of(problem.dtype);
  if (bytes > 1) return problem.rule.count <= (bytes == 2 ? 343 : 200);
  // The windows of a signal share no rows.
  return problem.rule.count <= (std::has_single_bit(windowed_axes(problem.stencil)) ? 512 : 841);
}

bool route_short_window(Context& context, const RankProblem& problem) {
  constexpr int kMaxSlicedWindow = 1300;
  const int64_t count = problem.rule.count;
  const int64_t pixels = problem.stencil.pixels();
  const int bytes = width_of(problem.dtype);
  const auto by_network = [&](int* flag) {
    rank_by_network(context, problem, flag);
    return true;
  };
  return route({
      Strategy{.name = "cuda/rank_filter/forgetting",
               .fits = !problem.rule.ignores_nan && count <= kMaxNetworkWires,
               .pays = count <= (bytes == 1 ? 42 : 49) && is_worth_generating(pixels, 10 * count),
               .run = [&] { return rank_by_forgetting(context, problem); }},
      Strategy{.name = "cuda/rank_filter/slices",
               .fits = count <= kMaxSlicedWindow,
               .pays = slices_beat_masks(problem) && is_worth_generating(pixels, 500),
               .run = [&] { return rank_by_slices(context, problem); }},
      Strategy{.name = "cuda/rank_filter/network",
               .fits = fits_network(problem.rule),
               .pays = true,
               .run = [&] { restoring_bits(context, problem, by_network); }},
  });
}

// In the units of a MaskPlan. It reads each source once in a pass, however many copies it has.
double cost_of_bisection(const Context& context, const Stencil& stencil) {
  double cost =
      300.0 * static_cast<double>(greater(stencil.pixels(), resident_threads(context) / 4));
  for (const Axis& axis : stencil.axes)
    cost *= static_cast<double>(lesser<int64_t>(axis.window, axis.size));
  return cost;
}

void route_long_window(Context& context, const RankProblem& problem) {
  const int bytes = width_of(problem.dtype);
  const auto tile = plan_masks(context, problem.stencil, bytes, Sorted::Tile);
  const auto bracket = plan_masks(context, problem.stencil, bytes, Sorted::Bracket);
  const auto by_brackets = [&](int* needs_restoring) {
    RankProblem maximum = problem;
    maximum.rule = {problem.rule.count, -1, false, false};
    if (is_floating(problem.dtype)) route_extremum(context, maximum);
    rank_by_brackets(context, problem, *bracket, needs_restoring);
    return true;
  };
  const auto by_bisection = [&](int* needs_restoring) {
    with_key_type(problem.dtype,
                  [&]<class Key>(Key) { for_each_pixel(context, BisectPixel<Key>(problem)); });
    // It does not watch what it reads, so the flag is set for it.
    if (needs_restoring != nullptr)
      check(cudaMemsetAsync(needs_restoring, 1, /*count=*/1, context.stream));
    return true;
  };
  route({
      Strategy{.name = "cuda/rank_filter/masks",
               .fits = tile.has_value(),
               .pays = tile && (!bracket || tile->cost <= bracket->cost),
               .run = [&] { rank_by_masks(context, problem, *tile); }},
      Strategy{.name = "cuda/rank_filter/brackets",
               .fits = bracket.has_value(),
               .pays = bracket && bracket->cost < cost_of_bisection(context, problem.stencil),
               .run = [&] { restoring_bits(context, problem, by_brackets); }},
      Strategy{.name = "cuda/rank_filter/bisection",
               .fits = true,
               .pays = true,
               .run = [&] { restoring_bits(context, problem, by_bisection); }},
  });
}

}  // namespace

void rank_filter(Context& context, const RankProblem& problem) {
  if (problem.footprint.count > 0) return rank_in_footprint(context, problem);
  if (problem.rule.is_minimum() || problem.rule.is_maximum())
    return route_extremum(context, problem);
  if (!route_short_window(context, problem)) route_long_window(context, problem);
}

}  // namespace thops::cuda
