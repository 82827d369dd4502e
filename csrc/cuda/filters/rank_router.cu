#include "core/filters/rank_network.h"
#include "core/tuning/routing.h"
#include "cuda/filters/bricks.h"
#include "cuda/filters/pixels.cuh"
#include "cuda/filters/strategies.h"
#include "cuda/runtime/kernels.h"

namespace thops::cuda {
namespace {

void route_pass(Context& context, const RankProblem& pass, bool is_minimum, int* needs_restoring) {
  const int longest = greater(pass.stencil.axes[kY].window, pass.stencil.axes[kX].window);
  route({
      Strategy{
          .name = "cuda/rank_filter/extremum_strips",
          .fits = true,
          .pays = true,
          .run = [&] { return extremum_by_strips(context, pass, is_minimum, needs_restoring); }},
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

constexpr int kMaxSlicedWindow = 1300;

bool slices_beat_masks(const RankProblem& problem) {
  const int bytes = width_of(problem.dtype);
  return problem.rule.count <= (bytes == 1 ? 800 : (bytes == 2 ? 256 : 160));
}

template <class Key>
void route_rank(Context& context, const RankProblem& problem) {
  const bool has_lossy_keys = is_floating(problem.dtype);
  int* const needs_restoring = has_lossy_keys ? zeroed_scratch<int>(context, 1) : nullptr;
  const auto bisect = [&] {
    for_each_pixel(context, BisectPixel<Key>(problem));
    // It does not watch what it reads, so the flag is set for it.
    if (has_lossy_keys) check(cudaMemsetAsync(needs_restoring, 1, /*count=*/1, context.stream));
  };
  if (problem.rule.is_minimum() || problem.rule.is_maximum()) {
    extremum(context, problem, needs_restoring);
  } else {
    route({
        Strategy{.name = "cuda/rank_filter/median_strips",
                 .fits = true,
                 .pays = true,
                 .run = [&] { return median_by_strips(context, problem, needs_restoring); }},
        Strategy{.name = "cuda/rank_filter/network",
                 .fits = fits_network(problem.rule),
                 .pays = true,
                 .run = [&] { rank_by_network(context, problem, needs_restoring); }},
        Strategy{.name = "cuda/rank_filter/bisection", .fits = true, .pays = true, .run = bisect},
    });
  }
  if constexpr (sizeof(Key) > 1) {
    if (has_lossy_keys)
      for_each_pixel(context, RestoreBits<Key>(problem), PixelSet(problem.stencil),
                     needs_restoring);
  }
}

}  // namespace

void rank_filter(Context& context, const RankProblem& problem) {
  const bool is_extremum = problem.rule.is_minimum() || problem.rule.is_maximum();
  if (route(
          {Strategy{.name = "cuda/rank_filter/extremum_sweeps",
                    .fits = is_extremum,
                    .pays = is_worth_generating(problem.stencil.pixels(), 40),
                    .run = [&] { return extremum_by_sweeps(context, problem); }},
           Strategy{.name = "cuda/rank_filter/forgetting",
                    .fits = !is_extremum && !problem.rule.ignores_nan &&
                            problem.rule.count <= kMaxNetworkWires,
                    .pays = problem.rule.count <= dev_knob("DEV_FORGET", 49) &&
                            is_worth_generating(problem.stencil.pixels(), 10 * problem.rule.count),
                    .run = [&] { return rank_by_forgetting(context, problem); }},
           Strategy{.name = "cuda/rank_filter/slices",
                    .fits = !is_extremum && problem.rule.count <= kMaxSlicedWindow,
                    .pays = dev_knob("DEV_SLICES", slices_beat_masks(problem)) &&
                            is_worth_generating(problem.stencil.pixels(), 500),
                    .run = [&] { return rank_by_slices(context, problem); }},
           Strategy{.name = "cuda/rank_filter/masks",
                    .fits = !is_extremum,
                    .pays = !fits_network(problem.rule) || dev_knob("DEV_FORGET", 49) < 49,
                    .run = [&] { return rank_by_masks(context, problem); }}})) {
    return;
  }
  with_key_type(problem.dtype, [&]<class Key>(Key) { route_rank<Key>(context, problem); });
}

void find_sources(Context& context, const SourcesProblem& problem) {
  const auto by_pixels = [&] {
    with_key_type(problem.dtype,
                  [&](auto key) { for_each_pixel(context, FindSource<decltype(key)>(problem)); });
  };
  route({
      Strategy{.name = "cuda/find_sources/sweeps",
               .fits = problem.extreme != 0 && is_floating(problem.dtype) &&
                       width_of(problem.dtype) <= 4,
               .pays = is_worth_generating(problem.stencil.pixels(),
                                           10 * problem.stencil.window_count()),
               .run = [&] { return sources_by_sweeps(context, problem); }},
      Strategy{.name = "cuda/find_sources/tiles",
               .fits = is_floating(problem.dtype),
               .pays = is_worth_generating(problem.stencil.pixels(),
                                           10 * problem.stencil.window_count()),
               .run = [&] { return sources_by_tiles(context, problem); }},
      Strategy{.name = "cuda/find_sources/pixels", .fits = true, .pays = true, .run = by_pixels},
  });
}

void scatter_to_sources(Context& context, const ScatterProblem& problem) {
  const auto by_pixels = [&] {
    with_work_type(problem.works_in_double, [&](auto work) {
      for_each_pixel(context, CollectPixel<decltype(work)>{problem});
    });
  };
  route({
      Strategy{.name = "cuda/scatter_to_sources/warps",
               .fits = true,
               .pays = true,
               .run = [&] { return scatter_by_warps(context, problem); }},
      Strategy{
          .name = "cuda/scatter_to_sources/pixels", .fits = true, .pays = true, .run = by_pixels},
  });
}

}  // namespace thops::cuda
