// A block filters a tile of one plane with its sample's weights: along z as it loads, then along x,
// and along y as it stores.
#include "core/filters/samples.h"
#include "cuda/filters/sweeps.cuh"
#include "cuda/runtime/kernels.h"
#include "cuda/runtime/launch.cuh"

namespace thops::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kRun = 8;  // results of a thread, whose windows share their loads

struct SampleTiles {
  int width;  // of results, a multiple of kRun
  int height;
  Divisor columns;  // with the halo, as are the rows
  Divisor rows;
  Divisor results_across;
  int pitch;  // an odd one, so that a column lies in all banks
  int64_t across;
  int64_t down;
};

template <class Work>
__device__ __forceinline__ void slide(const Work* cells, int step, const Work* weights, Range taps,
                                      Work (&sums)[kRun]) {
  for (Work& sum : sums) sum = -0.0;
  const auto first = static_cast<int>(taps.begin);
  sweep_line(
      sums, static_cast<int>(taps.end) - first, [&](int i) { return cells[(first + i) * step]; },
      weighing_by(weights + first));
}

template <class Work>
__global__ void __launch_bounds__(kThreads)
    filter_tiles(const __grid_constant__ SamplesProblem problem,
                 const __grid_constant__ SampleTiles tiles) {
  __shared__ Range taps[kAxes];
  const Stencil& stencil = problem.stencil;
  const Axis(&axes)[kAxes] = stencil.axes;
  const int rows = tiles.rows.value();
  SharedArena arena;
  Work* const cells = arena.take<Work>(rows * tiles.pitch);
  // A last run of rows may reach past the tile, and what it reads there is not used.
  Work* const row_sums =
      arena.take<Work>((rows + (axes[kY].window > 1 ? kRun : 0)) * (tiles.width + 1));
  int64_t* const row_offsets = arena.take<int64_t>(rows);
  int* const column_sources = arena.take<int>(tiles.columns.value());
  Work* const weights[kAxes] = {arena.take<Work>(axes[kZ].window),
                                arena.take<Work>(axes[kY].window),
                                arena.take<Work>(axes[kX].window)};
  int64_t sample = blockIdx.x;
  const auto split = [&](int64_t count) {
    const int64_t whole = sample;
    sample = quotient(whole, count);
    return whole - sample * count;
  };
  const int64_t left = split(tiles.across) * tiles.width;
  const int64_t top = split(tiles.down) * tiles.height;
  const int64_t z = split(axes[kZ].size);
  const Offsets image = stencil.images.locate(split(stencil.images.count()));
#pragma unroll
  for (int a = 0; a < kAxes; ++a) {
    for (int tap = threadIdx.x; tap < axes[a].window; tap += kThreads)
      weights[a][tap] = problem.sums_along(a) ? problem.weights_of_sample<Work>(a, sample)[tap] : 1;
  }
  for (int row = threadIdx.x; row < rows; row += kThreads) {
    const int64_t y = stencil.source(kY, top - axes[kY].before + row);
    row_offsets[row] = y == kNoSource ? kNoSource : y * axes[kY].stride;
  }
  for (int x = kThreads - 1 - threadIdx.x; x < tiles.columns.value(); x += kThreads)
    column_sources[x] = static_cast<int>(stencil.source(kX, left - axes[kX].before + x));
  __syncthreads();
#pragma unroll
  for (int a = 0; a < kAxes; ++a) {
    if (threadIdx.x == a * kWarpSize) taps[a] = problem.taps_of(a, weights[a]);
  }
  __syncthreads();

  const int count = rows * tiles.columns.value();
  with_number_type<Work>(problem.dtype, [&](auto element) {
    const auto* input = static_cast<const decltype(element)*>(problem.input) +
                        sample * problem.input_step + image.input;
#pragma unroll 1
    for (int tap = taps[kZ].begin; tap < taps[kZ].end; ++tap) {
      const int64_t plane = stencil.source(kZ, z - axes[kZ].before + tap);
      const bool is_first = tap == taps[kZ].begin;
      const Work weight = weights[kZ][tap];
#pragma unroll 1
      for (int first = threadIdx.x; first < count; first += kRun * kThreads) {
        decltype(element) elements[kRun];
        bool is_constant[kRun];
        int targets[kRun];
#pragma unroll
        for (int i = 0; i < kRun; ++i) {
          uint32_t row = min(first + i * kThreads, count - 1);
          const int x = tiles.columns.split(row);
          const int64_t start = row_offsets[row];
          const int column = column_sources[x];
          is_constant[i] = (start | plane | column) < 0;
          elements[i] =
              input[is_constant[i] ? 0
                                   : plane * axes[kZ].stride + start + column * axes[kX].stride];
          targets[i] = row * tiles.pitch + x;
        }
#pragma unroll
        for (int i = 0; i < kRun; ++i) {
          const Work number =
              is_constant[i] ? static_cast<Work>(problem.value) : convert<Work>(elements[i]);
          if (first + i * kThreads < count)
            cells[targets[i]] = fma(weight, number, is_first ? Work{-0.0} : cells[targets[i]]);
        }
      }
    }
  });
  __syncthreads();

  Work sums[kRun];
  for (int item = threadIdx.x; item < rows * (tiles.width / kRun); item += kThreads) {
    uint32_t run = item;
    const int row = tiles.rows.split(run);
    slide(cells + row * tiles.pitch + run * kRun, 1, weights[kX], taps[kX], sums);
#pragma unroll
    for (int i = 0; i < kRun; ++i) row_sums[row * (tiles.width + 1) + run * kRun + i] = sums[i];
  }
  __syncthreads();

  const int64_t first_output =
      sample * (stencil.images.count() * axes[kZ].size * axes[kY].size * axes[kX].size) +
      image.output + stencil.output_offset(z, top, left);
  const int height = static_cast<int>(lesser<int64_t>(axes[kY].size - top, tiles.height));
  for (int item = threadIdx.x; item < (height + kRun - 1) / kRun * tiles.width; item += kThreads) {
    uint32_t run = item;
    const int x = tiles.results_across.split(run);
    const int row = run * kRun;
    if (left + x >= axes[kX].size) continue;
    const Work* column = row_sums + row * (tiles.width + 1) + x;
    if (axes[kY].window > 1) {
      slide(column, tiles.width + 1, weights[kY], taps[kY], sums);
    } else {
#pragma unroll
      for (int i = 0; i < kRun; ++i)
        sums[i] = weights[kY][0] * column[min(i, height - 1 - row) * (tiles.width + 1)];
    }
    with_number_type<Work>(problem.output_dtype, [&](auto element) {
      auto* target = static_cast<decltype(element)*>(problem.output) + first_output +
                     row * axes[kY].output_stride + x;
#pragma unroll
      for (int i = 0; i < kRun; ++i) {
        if (row + i < height)
          target[i * axes[kY].output_stride] = to_element<decltype(element)>(sums[i]);
      }
    });
  }
}

}  // namespace

void filter_samples(Context& context, const SamplesProblem& problem) {
  const auto& [z, y, x] = problem.stencil.axes;
  const int64_t bytes = problem.works_in_double ? 8 : 4;
  for (int64_t results = 4096;; results /= 2) {
    const int64_t widest = y.window == 1 ? results
                                         : greater(results / lesser<int64_t>(y.size, 64),
                                                   int64_t{1} << ceil_log2(results) / 2);
    const auto width = static_cast<int>(round_up(even_part(x.size, widest), kRun));
    const auto height = static_cast<int>(even_part(y.size, greater<int64_t>(results / width, 1)));
    const int columns = width + x.window - 1;
    const int rows = height + y.window - 1;
    const int64_t cells = rows * (columns | 1) + (rows + (y.window > 1 ? kRun : 0)) * (width + 1);
    const int64_t shared_bytes =
        (cells + z.window + y.window + x.window) * bytes + 8 * rows + 4 * columns + 112;
    if (shared_bytes > lesser(dynamic_shared_limit(context), 100 << 10)) continue;
    const SampleTiles tiles{
        width,          height,      Divisor(columns),        Divisor(rows),
        Divisor(width), columns | 1, ceil_div(x.size, width), ceil_div(y.size, height)};
    const int64_t blocks =
        problem.samples * problem.stencil.images.count() * z.size * tiles.down * tiles.across;
    return launch(context, problem.works_in_double ? filter_tiles<double> : filter_tiles<float>,
                  {blocks, kThreads, shared_bytes}, problem, tiles);
  }
}

}  // namespace thops::cuda
