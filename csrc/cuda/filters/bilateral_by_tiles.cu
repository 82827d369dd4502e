// Up to four channels, each with a tile. A thread keeps a few pixels of a column, which share the
// spatial part of each weight.
#include "cuda/filters/number_tile.cuh"
#include "cuda/filters/strategies.h"

namespace thops::cuda {
namespace {

constexpr int kWidth = 64;
constexpr int kThreads = 256;

template <int Channels>
constexpr int kPixels = Channels == 1 ? 8 : 4;

// Fewer blocks leave each thread the registers for more sums, or wider ones.
template <class Work, int Channels>
constexpr int kBlocksAtOnce = 3 - (sizeof(Work) == 8) - (Channels > 1);

template <class Work, int Channels>
__global__ void __launch_bounds__(kThreads, kBlocksAtOnce<Work, Channels>)
    weigh_tiles(const __grid_constant__ BilateralProblem problem,
                const __grid_constant__ Tiling tiling) {
  constexpr int kRows = kPixels<Channels>;
  const Stencil& stencil = problem.stencil;
  const auto& [along_z, along_y, along_x] = stencil.axes;
  const TileOrigin& origin = locate_tile(stencil, tiling);
  Work* tile = SharedArena().take<Work>(0);
  const int channel_cells = tiling.rows * tiling.pitch;
  const int column = threadIdx.x & (tiling.width - 1);
  const int row = (threadIdx.x >> tiling.log_width()) * kRows;
  const Work* window = tile + row * tiling.pitch + tiling.skip + column;
  const Work color = problem.color<Work>();
  const Work space_x = problem.space<Work>(kX);
  const Work space_y = problem.space<Work>(kY);

  const auto load_plane = [&](int plane) THOPS_INLINE_LAMBDA {
#pragma unroll 1
    for (int c = 0; c < Channels; ++c) {
      load_numbers<Work>(c * channel_cells, problem, tiling, origin,
                         origin.z - along_z.before + plane, {static_cast<Work>(problem.value)},
                         c * problem.channel_stride);
    }
    __syncthreads();
  };

  // A flat image is loaded before the sums exist, which leaves the load their registers.
  load_plane(along_z.before);
  Work centres[Channels][kRows];
  Work sums[Channels][kRows] = {};
  Work totals[kRows];
#pragma unroll
  for (int p = 0; p < kRows; ++p) {
    totals[p] = 1;
#pragma unroll
    for (int c = 0; c < Channels; ++c)
      centres[c][p] =
          window[c * channel_cells + (p + along_y.before) * tiling.pitch + along_x.before];
  }
  for (int turn = 0; turn < along_z.window; ++turn) {
    const int plane = problem.plane_in_turn(turn);
    if (turn > 0) [[unlikely]] {
      __syncthreads();
      load_plane(plane);
    }
    const Work space_z = problem.space_exponent<Work>(kZ, plane);
    for (int y = 0; y < along_y.window; ++y) {
      const Work rows_off = y - along_y.before;
      const Work space_zy = space_z + space_y * rows_off * rows_off;
      Work offset = -along_x.before;
#pragma unroll 1
      for (int x = 0; x < along_x.window; ++x, ++offset) {
        if (problem.is_centre(plane, y, x)) continue;
        const Work space = space_zy + space_x * offset * offset;
#pragma unroll
        for (int p = 0; p < kRows; ++p) {
          Work gaps[Channels];
          Work distance = 0;
#pragma unroll
          for (int c = 0; c < Channels; ++c) {
            gaps[c] = window[c * channel_cells + (y + p) * tiling.pitch + x] - centres[c][p];
            distance = c == 0 ? abs(gaps[c]) : distance + abs(gaps[c]);
          }
          distance *= color;
          const Work weight = portable::exp2_of_gap(fma(-distance, distance, space));
          totals[p] += weight;
#pragma unroll
          for (int c = 0; c < Channels; ++c) sums[c][p] = fma(weight, gaps[c], sums[c][p]);
        }
      }
    }
  }

  const TileColumn target(stencil, tiling, origin, row, column);
#pragma unroll
  for (int c = 0; c < Channels; ++c) {
#pragma unroll
    for (int p = 0; p < kRows; ++p) sums[c][p] = centres[c][p] + sums[c][p] / totals[p];
    store_numbers(problem, target, sums[c], c * problem.output_channel_stride);
  }
  if (problem.weight_sums == nullptr) return;
#pragma unroll
  for (int p = 0; p < kRows; ++p) {
    if (p < target.count)
      static_cast<Work*>(problem.weight_sums)[target.offset + p * target.step] = totals[p];
  }
}

template <class Work, int Channels>
bool launch_tiles(Context& context, const BilateralProblem& problem) {
  constexpr int kRows = kPixels<Channels>;
  Tiling tiling(problem.stencil, problem.input, width_of(problem.dtype), kWidth,
                kThreads / kWidth * kRows, kRows, false);
  tiling.is_aligned = tiling.is_aligned && (Channels == 1 || problem.channel_stride % 4 == 0);
  const int64_t shared_bytes = Channels * tiling.cells() * sizeof(Work);
  if (shared_bytes > dynamic_shared_limit(context)) return false;
  launch(context, weigh_tiles<Work, Channels>,
         {tiling.blocks, tiling.width * tiling.height / kRows, shared_bytes}, problem, tiling);
  return true;
}

}  // namespace

bool bilateral_by_tiles(Context& context, const BilateralProblem& problem) {
  if (problem.works_in_double) {
    if (problem.channels == 1) return launch_tiles<double, 1>(context, problem);
    return problem.channels == 3 && launch_tiles<double, 3>(context, problem);
  }
  if (problem.channels == 1) return launch_tiles<float, 1>(context, problem);
  if (problem.channels == 2) return launch_tiles<float, 2>(context, problem);
  if (problem.channels == 3) return launch_tiles<float, 3>(context, problem);
  return problem.channels == 4 && launch_tiles<float, 4>(context, problem);
}

}  // namespace thops::cuda
