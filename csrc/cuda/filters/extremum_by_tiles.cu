// Minimum and maximum of small windows, as a separable filter. A minimum is the maximum of reversed
// keys.
#include "cuda/filters/key_tile.cuh"
#include "cuda/filters/strategies.h"
#include "cuda/filters/sweeps.cuh"

namespace thops::cuda {
namespace {

constexpr int kPixels = 16;
constexpr int kThreads = 128;

template <class Key>
__global__ void __launch_bounds__(kThreads, 8)
    maximize_tiles(const __grid_constant__ KeyImages<Key> images,
                   const __grid_constant__ Tiling tiling, Divisor rows) {
  const Stencil& stencil = images.stencil;
  const TileOrigin& origin = locate_tile(stencil, tiling);
  SharedArena arena;
  Key* tile = arena.take<Key>(tiling.rows * tiling.pitch);
  Key* swept = arena.take<Key>(0);
  bool is_lossy = false;
#pragma unroll 1
  for (int tap = 0; tap < stencil.axes[kZ].window; ++tap) {
    is_lossy |= images.load(0, tiling, origin, origin.z - stencil.axes[kZ].before + tap, tap > 0);
  }
  images.report(is_lossy);

  const auto step = [](int) { return [](Key most, Key key) { return greater(most, key); }; };
  sweep_tile<kPixels>(tile, swept, stencil, tiling, origin, rows, kMinKey<Key>, step, step,
                      [&](const TileColumn& column, const Key(&keys)[kPixels]) {
                        images.with_element([&](auto type) {
                          using Element = decltype(type);
                          Element* target = static_cast<Element*>(images.output) + column.offset;
#pragma unroll
                          for (int i = 0; i < kPixels; ++i, target += column.step) {
                            if (i < column.count)
                              *target = images.codec.template element_of<Element>(keys[i]);
                          }
                        });
                      });
}

}  // namespace

void extremum_by_tiles(Context& context, const RankProblem& problem, bool is_minimum,
                       int* needs_restoring) {
  with_register_key(problem.dtype, [&](auto type) {
    using Key = decltype(type);
    constexpr int kWidth = 256 / sizeof(Key);
    const Tiling tiling(problem.stencil, problem.input, width_of(problem.dtype), kWidth,
                        2 * kPixels, kPixels, true);
    launch(context, maximize_tiles<Key>,
           {tiling.blocks, tiling.width * tiling.height / kPixels, sweep_shared_bytes<Key>(tiling)},
           KeyImages<Key>(problem, is_minimum, needs_restoring), tiling, Divisor(tiling.rows));
  });
}

}  // namespace thops::cuda
