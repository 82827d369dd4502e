// A separable filter with no tile, for devices whose caches make one needless. A thread sums the
// rows of its own column of windows.
#include "cuda/filter/read_paths.cuh"
#include "cuda/filter/strategies.h"
#include "cuda/filter/sweeps.cuh"

namespace thops::cuda {
namespace {

template <int Path, int Pixels>
__global__ void __launch_bounds__(kMaxBlockThreads)
    sum_columns(const __grid_constant__ LinearProblem problem,
                const __grid_constant__ Tiling tiling, cudaTextureObject_t texture) {
  const Stencil& stencil = problem.stencil;
  const Axis& along_x = stencil.axes[kX];
  const Axis& along_y = stencil.axes[kY];
  const TileOrigin origin = tiling.origin(stencil);
  float* weights = SharedArena().take<float>(0);
  for (int i = threadIdx.x; i < along_x.window + along_y.window; i += blockDim.x) {
    const bool is_x = i < along_x.window;
    weights[i] = problem.weight<float>(is_x ? kX : kY, is_x ? i : i - along_x.window);
  }
  __syncthreads();

  const float* image = static_cast<const float*>(problem.input) + origin.image.input;
  const auto reader = [&] {
    if constexpr (Path == CudaSeparableTuning::kPlain) return PlainReader{image};
    if constexpr (Path == CudaSeparableTuning::kReadOnly) return GlobalReader<float>{image};
    if constexpr (Path == CudaSeparableTuning::kTexture) {
      return TextureReader{texture, static_cast<int>(origin.image.input)};
    }
  }();
  const int column = threadIdx.x & (tiling.width - 1);
  const int row = (threadIdx.x >> (__ffs(tiling.width) - 1)) * Pixels;
  const TileColumn target(stencil, tiling, origin, row, column);
  if (target.count <= 0) return;

  const float constant = problem.constant<float>();
  const auto sum_row = [&](int i) {
    const int64_t x =
        origin.x + column - along_x.before + (tiling.is_folded ? (row + i) * tiling.width : 0);
    const int64_t start =
        stencil.row_offset(origin.z, origin.y + (tiling.is_folded ? 0 : row + i - along_y.before));
    float sum = -0.0F;
    if (start != kNoSource && x >= 0 && x + along_x.window <= along_x.size) {
      for (int tap = 0; tap < along_x.window; ++tap)
        sum = fma(weights[tap], reader.one(start + x + tap), sum);
      return sum;
    }
#pragma unroll 1
    for (int tap = 0; tap < along_x.window; ++tap) {
      const int64_t offset = stencil.offset_in_row(start, x + tap);
      sum = fma(weights[tap], offset == kNoSource ? constant : reader.one(offset), sum);
    }
    return sum;
  };

  // sweep_line would hold a copy of sum_row for each result.
  float sums[Pixels];
#pragma unroll
  for (int p = 0; p < Pixels; ++p) sums[p] = -0.0F;
  for (int i = 0; i < Pixels + along_y.window - 1; ++i) {
    const float value = sum_row(i);
#pragma unroll
    for (int p = 0; p < Pixels; ++p) {
      if (i >= p && i - p < along_y.window)
        sums[p] = fma(weights[along_x.window + i - p], value, sums[p]);
    }
  }
  problem.finish(sums);
#pragma unroll
  for (int p = 0; p < Pixels; ++p) {
    if (p < target.count)
      static_cast<float*>(problem.output)[target.offset + p * target.step] = sums[p];
  }
}

template <int Path>
auto kernel_for(int pixels) {
  if (pixels <= 2) return pixels == 1 ? sum_columns<Path, 1> : sum_columns<Path, 2>;
  if (pixels == 4) return sum_columns<Path, 4>;
  return pixels == 8 ? sum_columns<Path, 8> : sum_columns<Path, 16>;
}

}  // namespace

void separable_by_columns(Context& context, const LinearProblem& problem,
                          const CudaSeparableTuning& tuning) {
  const Stencil& stencil = problem.stencil;
  const Tiling tiling(stencil, problem.input, sizeof(float), tuning.block_x,
                      tuning.block_y * tuning.pixels, tuning.pixels, false);
  const ReadPath path = choose_read_path(context, problem, tuning.read_path);
  const decltype(kernel_for<0>(1)) kernels[] = {
      kernel_for<0>(tuning.pixels), kernel_for<1>(tuning.pixels), kernel_for<2>(tuning.pixels)};
  const int taps = stencil.axes[kX].window + stencil.axes[kY].window;
  launch(
      context, kernels[path.kind],
      {tiling.blocks, tiling.width * tiling.height / tuning.pixels, shared_bytes_for<float>(taps)},
      problem, tiling, path.texture);
}

}  // namespace thops::cuda
