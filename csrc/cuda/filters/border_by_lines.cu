// FoldBorderLine with a warp for each line, where the border is no deeper than the line. The
// additions keep their order, and only the reads, the divisions and the writes run side by side.
#include "core/filters/long_box.h"
#include "cuda/filters/strategies.h"
#include "cuda/runtime/launch.cuh"

namespace thops::cuda {
namespace {

constexpr int kWarps = 4;

template <class Work>
__global__ void __launch_bounds__(kWarps* kWarpSize)
    fold_lines(const __grid_constant__ LinearProblem problem,
               const __grid_constant__ PixelSet starts) {
  const Stencil& stencil = problem.stencil;
  const int64_t number = int64_t{blockIdx.x} * kWarps + threadIdx.x / kWarpSize;
  const int64_t row = quotient(number, starts.counts[kX]);
  if (row >= starts.rows(stencil)) return;
  const Pixel start =
      starts.in_row(starts.row_start(stencil, row), stencil, number - row * starts.counts[kX]);
  const int64_t line = input_offset(stencil, start);
  const int axis = problem.long_axis();
  const Axis& along = stencil.axes[axis];
  const int lane = threadIdx.x % kWarpSize;
  const bool has_one_source = stencil.border == Border::Replicate;
  for (int end = 0; end < 2; ++end) {
    const int depth = end == 0 ? along.after() : along.before;
    const auto inward = [&](int64_t steps) { return end == 0 ? steps : along.size - 1 - steps; };
    double sum = 0;
    double all_sums = 0;
    for (int step = lane; step - lane < depth; step += kWarpSize) {
      const double term =
          step < depth ? problem.read<Work>(line, inward(step) * along.stride, 0) / problem.divisor
                       : 0;
      double owed = 0;
#pragma unroll
      for (int i = 0; i < kWarpSize; ++i) {
        sum += __shfl_sync(kAllLanes, term, i);
        all_sums += sum;
        if (i == lane) owed = has_one_source ? all_sums : sum;
      }
      if (has_one_source ? step != depth - 1 : step >= depth) continue;
      const int64_t source = stencil.source(axis, inward(step - depth));
      Work& total = static_cast<Work*>(problem.output)[start.output + source * along.output_stride];
      total = static_cast<Work>(total + owed);
    }
    // The two ends may reach the same pixels.
    __syncwarp();
  }
}

}  // namespace

bool border_by_lines(Context& context, const LinearProblem& problem) {
  const Axis& along = problem.stencil.axes[problem.long_axis()];
  const int64_t blocks = ceil_div(problem.stencil.pixels() / along.size, kWarps);
  if (along.reach() >= along.size || blocks > INT32_MAX) return false;
  launch(context, problem.works_in_double ? fold_lines<double> : fold_lines<float>,
         {blocks, kWarps * kWarpSize}, problem, line_starts_of(problem));
  return true;
}

}  // namespace thops::cuda
