#include "core/tuning/routing.h"
#include "cuda/filters/generator.h"
#include "cuda/filters/pixels.cuh"
#include "cuda/filters/strategies.h"
#include "cuda/runtime/kernels.h"

namespace thops::cuda {

void find_sources(Context& context, const SourcesProblem& problem) {
  if (problem.footprint.count > 0) return sources_in_footprint(context, problem);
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
               .pays = problem.stencil.axes[kY].size * problem.stencil.axes[kX].size >= 16,
               .run = [&] { return scatter_by_warps(context, problem); }},
      Strategy{
          .name = "cuda/scatter_to_sources/pixels", .fits = true, .pays = true, .run = by_pixels},
  });
}

}  // namespace thops::cuda
