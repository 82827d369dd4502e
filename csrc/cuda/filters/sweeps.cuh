#pragma once

#include "cuda/filters/tile.cuh"

// Slides a window of any length over a tile. A thread keeps several neighbouring results, so each
// value that it reads serves them all. `step(tap)` gives a function that takes a value into a
// result.
namespace thops::cuda {

// `read(i)` gives value i of the line; results[p] takes values p to p + taps - 1.
template <class Work, int N, class Read, class Step>
__device__ __forceinline__ void sweep_line(Work (&results)[N], int taps, Read read, Step step) {
  Work ring[N];
#pragma unroll
  for (int i = 0; i < N - 1; ++i) ring[i] = read(i);
  for (int first = 0;; first += N) {
#pragma unroll
    for (int t = 0; t < N; ++t) {
      if (first + t >= taps) return;
      ring[(t + N - 1) % N] = read(first + t + N - 1);
      const auto take = step(first + t);
#pragma unroll
      for (int p = 0; p < N; ++p) results[p] = take(results[p], ring[(t + p) % N]);
    }
  }
}

// The `step` of a weighted sum.
template <class Work>
__device__ __forceinline__ auto weighing_by(const Work* weights) {
  return [weights](int tap) {
    return [weight = weights[tap]](Work sum, Work value) { return fma(weight, value, sum); };
  };
}

THOPS_INLINE int swept_pitch(const Tiling& tiling) {
  return tiling.width + 4;
}

// The pass along x, from `tile` to `swept`. Neighbouring threads take neighbouring rows, whose odd
// number of quads keeps 16-byte reads free of bank conflicts.
template <class Work, class Step>
__device__ __forceinline__ void sweep_rows(Work* swept, const Work* tile, const Tiling& tiling,
                                           Divisor rows, int taps, Work start, Step step) {
  constexpr int kResults = 8;
  for (uint32_t item = threadIdx.x; item < tiling.rows * tiling.width / kResults;
       item += blockDim.x) {
    uint32_t group = item;
    const int row = rows.split(group);
    const auto* quads =
        reinterpret_cast<const Quad<Work>*>(tile + row * tiling.pitch + group * kResults);
    Quad<Work> results[2] = {{start, start, start, start}, {start, start, start, start}};
    Quad<Work> ring[3] = {quads[0], quads[1]};
    // The first quad starts `skip` columns before the first tap.
    for (int first = -tiling.skip; first < taps; quads += 3, first += 12) {
#pragma unroll
      for (int q = 0; q < 3; ++q) {
        if (first + 4 * q >= taps) break;
        if (first + 4 * q + 1 < taps) ring[(q + 2) % 3] = quads[q + 2];
#pragma unroll
        for (int t = 4 * q; t < 4 * q + 4; ++t) {
          if (static_cast<unsigned>(first + t) >= static_cast<unsigned>(taps)) continue;
          const auto take = step(first + t);
#pragma unroll
          for (int p = 0; p < kResults; ++p) {
            Work& result = results[p / 4].at[p % 4];
            result = take(result, ring[(t + p) / 4 % 3].at[(t + p) % 4]);
          }
        }
      }
    }
    auto* target =
        reinterpret_cast<Quad<Work>*>(swept + row * swept_pitch(tiling) + group * kResults);
    target[0] = results[0];
    target[1] = results[1];
  }
}

// Both passes of a separable filter on a loaded tile. Threads are one per column and N rows.
template <int N, class Work, class StepX, class StepY, class Store>
__device__ __forceinline__ void sweep_tile(const Work* tile, Work* swept, const Stencil& stencil,
                                           const Tiling& tiling, const TileOrigin& origin,
                                           Divisor rows, Work start, StepX step_x, StepY step_y,
                                           Store store) {
  sweep_rows(swept, tile, tiling, rows, stencil.axes[kX].window, start, step_x);
  __syncthreads();
  const int column = threadIdx.x & (tiling.width - 1);
  const int row = (threadIdx.x >> tiling.log_width()) * N;
  const int pitch = swept_pitch(tiling);
  const Work* line = swept + row * pitch + column;
  Work results[N];
#pragma unroll
  for (int p = 0; p < N; ++p) results[p] = start;
  sweep_line(
      results, stencil.axes[kY].window, [&](int i) { return line[i * pitch]; }, step_y);
  store(TileColumn(stencil, tiling, origin, row, column), results);
}

template <class Work>
int64_t sweep_shared_bytes(const Tiling& tiling) {
  return (tiling.cells() + int64_t{tiling.rows} * swept_pitch(tiling)) * sizeof(Work);
}

// More would leave a multiprocessor with a single block, which waits for each of its loads.
inline int64_t tile_shared_limit(const Context& context) {
  return lesser(dynamic_shared_limit(context), 110 << 10);
}

}  // namespace thops::cuda
