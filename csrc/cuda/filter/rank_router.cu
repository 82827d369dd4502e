#include "core/filter/rank_network.h"
#include "cuda/filter/pixels.cuh"
#include "cuda/filter/strategies.h"
#include "cuda/kernels.h"

namespace thops::cuda {
namespace {

// The axes with short windows share one pass, and each of the others has its own.
void extremum(Context& context, RankProblem problem, int* met_lossy) {
  const bool is_minimum = problem.is_minimum();
  problem.stencil = with_windows_clipped(problem.stencil);
  AxisSet long_axes = 0;
  for (int a = 0; a < kAxes; ++a)
    long_axes |= (problem.stencil.axes[a].window > kMaxTiledExtremum[a]) << a;
  run_extremum_passes(
      problem, long_axes,
      [&](const RankProblem& part, bool is_long) {
        (is_long ? extremum_by_scans : extremum_by_tiles)(context, part, is_minimum, met_lossy);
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
