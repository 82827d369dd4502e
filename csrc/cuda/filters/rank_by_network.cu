#include "core/filters/rank_network.h"
#include "cuda/filters/key_tile.cuh"
#include "cuda/filters/strategies.h"

namespace thops::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kMaxTileBytes = 40 << 10;

template <int N>
struct WindowOffsets {
  int bytes[N];
};

template <class Key, int N>
__global__ void __launch_bounds__(kThreads, N * sizeof(Key) <= 128 ? 4 : 2)
    select_in_tiles(const __grid_constant__ KeyImages<Key> images,
                    const __grid_constant__ Tiling tiling,
                    const __grid_constant__ NetworkRule<N, Key> network,
                    const __grid_constant__ WindowOffsets<N> offsets) {
  const Stencil& stencil = images.stencil;
  const TileOrigin& origin = locate_tile(stencil, tiling);
  Key* tile = SharedArena().take<Key>(0);
  bool is_lossy = false;
#pragma unroll 1
  for (int plane = 0; plane < stencil.axes[kZ].window; ++plane) {
    is_lossy |= images.load(plane * tiling.rows * tiling.pitch, tiling, origin,
                            origin.z - stencil.axes[kZ].before + plane);
  }
  const bool may_have_nan = images.report(is_lossy);

  const int log_width = tiling.log_width();
  const int column = threadIdx.x & (tiling.width - 1);
  const int row = threadIdx.x >> log_width;
  const int row_step = kThreads >> log_width;
  const TileColumn target(stencil, tiling, origin, row, column);
  const Key* window = tile + row * tiling.pitch + tiling.skip + column;
  int64_t offset = target.offset;
#pragma unroll 1
  for (int i = 0; i < target.count; i += row_step) {
    const auto load = [&](int wire) {
      return *reinterpret_cast<const Key*>(reinterpret_cast<const std::byte*>(window) +
                                           offsets.bytes[wire]);
    };
    images.store(offset, network.template select<Key>(load, may_have_nan));
    window += row_step * tiling.pitch;
    offset += row_step * target.step;
  }
}

template <class Key>
void launch_network(Context& context, const RankProblem& problem, int* needs_restoring) {
  const auto& [z, y, x] = problem.stencil.axes;
  const auto tiling_of = [&](int height) {
    return Tiling(problem.stencil, problem.input, width_of(problem.dtype), 64, height, 1, false);
  };
  const auto bytes_of = [&](const Tiling& tiling) {
    return tiling.cells() * problem.stencil.axes[kZ].window * sizeof(Key);
  };
  int height = problem.stencil.pixels() < 1 << 20 ? 16 : 64;  // small images need more blocks
  while (height > 1 && bytes_of(tiling_of(height)) > kMaxTileBytes) height /= 2;
  const Tiling tiling = tiling_of(height);

  int offsets[kMaxNetworkWires] = {};
  for (int i = 0; i < problem.rule.count; ++i) {
    const int row = i / x.window;
    offsets[i] = ((row / y.window * tiling.rows + row % y.window) * tiling.pitch + i % x.window) *
                 sizeof(Key);
  }
  with_network(problem.rule, [&](auto wires) {
    constexpr int kWires = decltype(wires)::value;
    WindowOffsets<kWires> used;
    std::copy_n(offsets, kWires, used.bytes);
    launch(context, select_in_tiles<Key, kWires>,
           {tiling.blocks, kThreads, static_cast<int64_t>(bytes_of(tiling))},
           KeyImages<Key>(problem, false, needs_restoring), tiling,
           NetworkRule<kWires, Key>(problem.rule), used);
  });
}

}  // namespace

void rank_by_network(Context& context, const RankProblem& problem, int* needs_restoring) {
  with_register_key(problem.dtype, [&](auto key) {
    launch_network<decltype(key)>(context, problem, needs_restoring);
  });
}

}  // namespace thops::cuda
