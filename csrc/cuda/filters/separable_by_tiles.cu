// A separable filter in one pass: planes are summed as they are loaded, then rows, then columns.
#include "cuda/filters/number_tile.cuh"
#include "cuda/filters/plain_reader.cuh"
#include "cuda/filters/strategies.h"
#include "cuda/filters/sweeps.cuh"

namespace thops::cuda {
namespace {

template <class Work, int Pixels>
__global__ void __launch_bounds__(kMaxBlockThreads)
    sum_tiles(const __grid_constant__ LinearProblem problem, const __grid_constant__ Tiling tiling,
              Divisor rows, bool reads_plainly) {
  const Stencil& stencil = problem.stencil;
  const TileOrigin& origin = locate_tile(stencil, tiling);
  const int taps_x = stencil.axes[kX].window;
  const int taps_y = stencil.axes[kY].window;
  SharedArena arena;
  Work* tile = arena.take<Work>(tiling.rows * tiling.pitch);
  Work* swept = arena.take<Work>(tiling.rows * swept_pitch(tiling));
  Work* weights = arena.take<Work>(taps_x + taps_y);
#pragma unroll 1
  for (int i = threadIdx.x; i < taps_x + taps_y; i += blockDim.x) {
    weights[i] = problem.weight<Work>(i < taps_x ? kX : kY, i < taps_x ? i : i - taps_x);
  }

  NumberFiller<Work> filler{problem.constant<Work>(), problem.hazards, 1, problem.sums_along(kZ)};
#pragma unroll 1
  for (int tap = 0; tap < stencil.axes[kZ].window; ++tap, filler.is_first_plane = false) {
    const int64_t z = origin.z - stencil.axes[kZ].before + tap;
    if (filler.is_weighted) filler.weight = problem.weight<Work>(kZ, tap);
    if (!reads_plainly) {
      load_numbers(0, problem, tiling, origin, z, filler);
    } else if constexpr (std::is_same_v<Work, float>) {
      const PlainReader reader{static_cast<const float*>(problem.input) + origin.image.input};
      if (load_tile(0, stencil, tiling, origin, z, reader, filler)) problem.hazards.report();
    }
  }
  __syncthreads();

  sweep_tile<Pixels>(tile, swept, stencil, tiling, origin, rows, static_cast<Work>(-0.0),
                     weighing_by(weights), weighing_by(weights + taps_x),
                     [&](const TileColumn& column, Work(&sums)[Pixels]) {
                       problem.finish(sums);
                       store_numbers(problem, column, sums);
                     });
}

template <class Work>
auto kernel_for(int pixels) {
  if (pixels <= 2) return pixels == 1 ? sum_tiles<Work, 1> : sum_tiles<Work, 2>;
  if (pixels == 4) return sum_tiles<Work, 4>;
  return pixels == 8 ? sum_tiles<Work, 8> : sum_tiles<Work, 16>;
}

template <class Work>
bool launch_tiles(Context& context, const LinearProblem& problem, CudaSeparableTuning tuning) {
  const Stencil& stencil = problem.stencil;
  const int taps = stencil.axes[kX].window + stencil.axes[kY].window;
  for (;;) {
    const Tiling tiling(stencil, problem.input, width_of(problem.dtype), tuning.block_x,
                        tuning.block_y * tuning.pixels, tuning.pixels, tuning.padding != 0);
    const int64_t shared_bytes = sweep_shared_bytes<Work>(tiling) + shared_bytes_for<Work>(taps);
    if (shared_bytes <= tile_shared_limit(context)) {
      launch(context, kernel_for<Work>(tuning.pixels),
             {tiling.blocks, tiling.width * tiling.height / tuning.pixels, shared_bytes}, problem,
             tiling, Divisor(tiling.rows), reads_plainly(problem, tuning));
      return true;
    }
    // The tuned tile is for ordinary windows. A tall one wants a narrow tile, and a wide one a
    // flat.
    if (tuning.block_x > kWarpSize && stencil.axes[kY].window > 1) {
      tuning.block_x /= 2;
      tuning.block_y = lesser(2 * tuning.block_y, 128 / tuning.pixels);
    } else if (tuning.block_y > 1) {
      tuning.block_y /= 2;
    } else {
      return false;
    }
  }
}

}  // namespace

bool separable_by_tiles(Context& context, const LinearProblem& problem,
                        const CudaSeparableTuning& tuning) {
  return problem.works_in_double ? launch_tiles<double>(context, problem, tuning)
                                 : launch_tiles<float>(context, problem, tuning);
}

}  // namespace thops::cuda
