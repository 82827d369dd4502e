// Any weights: a thread slides down each column of the window in turn, for a column of results.
#include "cuda/filters/number_tile.cuh"
#include "cuda/filters/strategies.h"
#include "cuda/filters/sweeps.cuh"

namespace thops::cuda {
namespace {

constexpr int kPixels = 8;
constexpr int kWidth = 64;
constexpr int kHeight = 4 * kPixels;

template <class Work>
__global__ void __launch_bounds__(kWidth* kHeight / kPixels, 4)
    correlate_tiles(const __grid_constant__ LinearProblem problem,
                    const __grid_constant__ Tiling tiling) {
  const Stencil& stencil = problem.stencil;
  const TileOrigin& origin = locate_tile(stencil, tiling);
  const int taps_x = stencil.axes[kX].window;
  const int taps = taps_x * stencil.axes[kY].window;
  SharedArena arena;
  Work* tile = arena.take<Work>(tiling.rows * tiling.pitch);
  Work* weights = arena.take<Work>(taps);
  const int column = threadIdx.x & (tiling.width - 1);
  const int row = (threadIdx.x >> tiling.log_width()) * kPixels;

  Work sums[kPixels];
#pragma unroll
  for (int p = 0; p < kPixels; ++p) sums[p] = -0.0;
  for (int plane = 0; plane < stencil.axes[kZ].window; ++plane) {
    if (plane > 0) __syncthreads();
    for (int i = threadIdx.x; i < taps; i += blockDim.x) {
      weights[i] = problem.weights_of<Work>(0)[int64_t{plane} * taps + i];
    }
    load_numbers<Work>(0, problem, tiling, origin, origin.z - stencil.axes[kZ].before + plane,
                       {static_cast<Work>(problem.value), problem.hazards});
    __syncthreads();
    for (int x = 0; x < taps_x; ++x) {
      const Work* line = tile + row * tiling.pitch + tiling.skip + column + x;
      sweep_line(
          sums, stencil.axes[kY].window, [&](int i) { return line[i * tiling.pitch]; },
          [&](int y) {
            return [weight = weights[y * taps_x + x]](Work sum, Work value) {
              return weight != 0 ? fma(weight, value, sum) : sum;
            };
          });
    }
  }
  problem.finish(sums);
  store_numbers(problem, TileColumn(stencil, tiling, origin, row, column), sums);
}

}  // namespace

bool dense_by_tiles(Context& context, const LinearProblem& problem) {
  const Stencil& stencil = problem.stencil;
  const Tiling tiling(stencil, problem.input, width_of(problem.dtype), kWidth, kHeight, kPixels,
                      false);
  const int64_t taps = int64_t{stencil.axes[kX].window} * stencil.axes[kY].window;
  const int64_t shared_bytes =
      (tiling.cells() + round_up(taps, 4)) * (problem.works_in_double ? 8 : 4);
  if (shared_bytes > dynamic_shared_limit(context)) return false;
  launch(context, problem.works_in_double ? correlate_tiles<double> : correlate_tiles<float>,
         {tiling.blocks, tiling.width * tiling.height / kPixels, shared_bytes}, problem, tiling);
  return true;
}

}  // namespace thops::cuda
