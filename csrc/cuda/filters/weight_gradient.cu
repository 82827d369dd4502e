// A thread keeps the sums of one lane for a few neighbouring weights, which share its gradients.
#include "core/filters/linear.h"
#include "cuda/runtime/kernels.h"
#include "cuda/runtime/launch.cuh"

namespace thops::cuda {
namespace {

constexpr int kLanes = WeightGradientProblem::kLanes;
constexpr int kTaps = 8;

template <class Work>
__global__ void __launch_bounds__(kLanes)
    sum_products(const __grid_constant__ WeightGradientProblem problem,
                 const __grid_constant__ PixelSet all) {
  const Stencil& stencil = problem.stencil;
  const auto& [along_z, along_y, along_x] = stencil.axes;
  // The blocks of one group are neighbours, and find its pixels in the cache.
  const uint32_t parts = ceil_div(along_x.window, kTaps);
  const uint32_t tap_rows = along_z.window * along_y.window;
  const int first_tap = blockIdx.x % parts * kTaps;
  const int tap_row = blockIdx.x / parts % tap_rows;
  const int64_t group = blockIdx.x / parts / tap_rows;
  const int taps = lesser(along_x.window - first_tap, kTaps);
  const int offset_z = tap_row / along_y.window - along_z.before;
  const int offset_y = tap_row % along_y.window - along_y.before;

  Work sums[kTaps] = {};
  problem.for_each_piece(all, group, [&](const Pixel& start, Range columns) {
    const int64_t row = stencil.row_offset(start.at[kZ] + offset_z, start.at[kY] + offset_y);
    const Work* image = static_cast<const Work*>(problem.input) + start.image.input;
    const Work* grads = static_cast<const Work*>(problem.grad) + start.output;
    for (int64_t x = columns.begin + threadIdx.x; x < columns.end; x += kLanes) {
      const Work grad = __ldg(grads + x);
      const int64_t first = x - along_x.before + first_tap;
      Work values[kTaps] = {};
      if (row != kNoSource && first >= 0 && first + taps <= along_x.size) {
        const Work* source = image + row + first * along_x.stride;
#pragma unroll
        for (int t = 0; t < kTaps; ++t, source += along_x.stride) {
          if (t < taps) values[t] = __ldg(source);
        }
      } else {
#pragma unroll
        for (int t = 0; t < kTaps; ++t) {
          const int64_t offset = stencil.offset_in_row(row, first + t);
          values[t] =
              offset != kNoSource ? __ldg(image + offset) : static_cast<Work>(problem.value);
        }
      }
#pragma unroll
      for (int t = 0; t < kTaps; ++t) sums[t] = fma(grad, values[t], sums[t]);
    }
  });
#pragma unroll
  for (int t = 0; t < kTaps; ++t) {
    const int64_t tap = int64_t{tap_row} * along_x.window + first_tap + t;
    if (t < taps)
      static_cast<Work*>(problem.partials)[(tap * problem.groups + group) * kLanes + threadIdx.x] =
          sums[t];
  }
}

}  // namespace

void weight_gradient(Context& context, const WeightGradientProblem& problem) {
  const auto& [z, y, x] = problem.stencil.axes;
  launch(context, problem.works_in_double ? sum_products<double> : sum_products<float>,
         {problem.groups * z.window * y.window * ceil_div(x.window, kTaps), kLanes}, problem,
         PixelSet(problem.stencil));
}

}  // namespace thops::cuda
