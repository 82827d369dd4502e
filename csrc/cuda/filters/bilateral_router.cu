#include "cuda/filters/pixels.cuh"
#include "cuda/filters/strategies.h"
#include "cuda/runtime/kernels.h"

namespace thops::cuda {

void bilateral_filter(Context& context, const BilateralProblem& problem) {
  if (bilateral_by_tiles(context, problem)) return;
  with_work_type(problem.works_in_double, [&](auto work) {
    for_each_pixel(context, BilateralPixel<decltype(work)>{problem});
  });
}

void bilateral_gradient(Context& context, const BilateralGradientProblem& problem) {
  with_work_type(problem.works_in_double, [&](auto work) {
    for_each_pixel(context, BilateralGradientPixel<decltype(work)>{problem});
  });
}

}  // namespace thops::cuda
