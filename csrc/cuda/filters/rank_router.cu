#include "core/filters/rank_network.h"
#include "cuda/filters/pixels.cuh"
#include "cuda/filters/strategies.h"
#include "cuda/filters/tile.cuh"
#include "cuda/runtime/kernels.h"

namespace thops::cuda {
namespace {

// The axes with short windows share one pass, and each of the others has its own.
void extremum(Context& context, RankProblem problem, int* met_lossy) {
  const bool is_minimum = problem.is_minimum();
  problem.stencil = with_windows_clipped(problem.stencil);
  AxisSet own_passes = fuses_planes(problem.stencil) ? 0 : 1U << kZ;
  for (const int a : {kY, kX})
    own_passes |= (problem.stencil.axes[a].window > kMaxTiledExtremum) << a;
  run_extremum_passes(
      problem, own_passes,
      [&](const RankProblem& part) {
        const Axis(&axes)[kAxes] = part.stencil.axes;
        if (greater(axes[kY].window, axes[kX].window) > kMaxTiledExtremum) {
          extremum_by_scans(context, part, is_minimum, met_lossy);
        } else if (!extremum_by_strips(context, part, is_minimum, met_lossy)) {
          extremum_by_tiles(context, part, is_minimum, met_lossy);
        }
      },
      [&](int64_t bytes) { return context.scratch<std::byte>(bytes); });
}

}  // namespace

void rank_filter(Context& context, const RankProblem& problem) {
  int* met_lossy = is_floating(problem.dtype) ? zeroed_scratch<int>(context, 1) : nullptr;
  with_key_type(problem.dtype, [&](auto type) {
    using Key = decltype(type);
    if (problem.is_minimum() || problem.is_maximum()) {
      extremum(context, problem, met_lossy);
    } else if (fits_network(problem.rule)) {
      if (!median_by_strips(context, problem, met_lossy))
        rank_by_network(context, problem, met_lossy);
    } else if (!rank_by_walk(context, problem, met_lossy)) {
      for_each_pixel(context, BisectPixel<Key>(problem));
      met_lossy = nullptr;  // it keeps no flag
    }
    if constexpr (sizeof(Key) > 1) {
      if (is_floating(problem.dtype)) {
        for_each_pixel(context, RestoreBits<Key>(problem), PixelSet(problem.stencil), met_lossy);
      }
    }
  });
}

void find_sources(Context& context, const SourcesProblem& problem) {
  with_key_type(problem.dtype,
                [&](auto key) { for_each_pixel(context, FindSource<decltype(key)>(problem)); });
}

void scatter_to_sources(Context& context, const ScatterProblem& problem) {
  with_work_type(problem.works_in_double, [&](auto work) {
    for_each_pixel(context, CollectPixel<decltype(work)>{problem});
  });
}

}  // namespace thops::cuda
