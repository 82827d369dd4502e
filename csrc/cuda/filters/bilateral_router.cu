#include "core/tuning/routing.h"
#include "cuda/filters/pixels.cuh"
#include "cuda/filters/strategies.h"
#include "cuda/runtime/kernels.h"

namespace thops::cuda {

void bilateral_filter(Context& context, const BilateralProblem& problem) {
  const auto by_pixels = [&] {
    with_work_type(problem.works_in_double, [&](auto work) {
      for_each_pixel(context, BilateralPixel<decltype(work)>{problem});
    });
  };
  route({
      Strategy{.name = "cuda/bilateral_filter/tiles",
               .fits = true,
               .pays = true,
               .run = [&] { return bilateral_by_tiles(context, problem); }},
      Strategy{
          .name = "cuda/bilateral_filter/pixels", .fits = true, .pays = true, .run = by_pixels},
  });
}

void bilateral_gradient(Context& context, const BilateralGradientProblem& problem) {
  with_work_type(problem.works_in_double, [&](auto work) {
    for_each_pixel(context, BilateralGradientPixel<decltype(work)>{problem});
  });
}

}  // namespace thops::cuda
