#pragma once

#include "core/filters/stencil.h"
#include "cuda/runtime/launch.cuh"

// Runs the functors of core/filters, a thread per pixel.
namespace thops::cuda {

inline constexpr int kPixelThreads = 256;

template <class Functor>
__global__ void __launch_bounds__(kPixelThreads)
    visit_pixels(const __grid_constant__ Functor functor, const __grid_constant__ PixelSet set,
                 int log_width, int64_t blocks_across, int64_t blocks, const int* only_if,
                 int wanted) {
  if (only_if != nullptr && *only_if != wanted) return;
  for (int64_t block = blockIdx.x; block < blocks; block += gridDim.x) {
    const int64_t down = quotient(block, blocks_across);
    const int64_t x =
        ((block - down * blocks_across) << log_width) + (threadIdx.x & ((1 << log_width) - 1));
    const int64_t row = down * (kPixelThreads >> log_width) + (threadIdx.x >> log_width);
    const Stencil& stencil = functor.stencil;
    if (x >= set.counts[kX] || row >= set.rows(stencil)) continue;
    const Pixel pixel = set.in_row(set.row_start(stencil, row), stencil, x);
    if constexpr (HasInterior<Functor>) {
      if (functor.has_interior() && stencil.is_interior(kZ, pixel.at[kZ]) &&
          stencil.is_interior(kY, pixel.at[kY]) && stencil.is_interior(kX, pixel.at[kX])) {
        functor.template interior<typename Functor::Lane>(pixel);
        continue;
      }
    }
    functor(pixel);
  }
}

// With `only_if`, the kernel returns at once unless that word on the device is `wanted`.
template <class Functor>
void for_each_pixel(const Context& context, const Functor& functor, const PixelSet& set,
                    const int* only_if = nullptr, int wanted = 1) {
  // Blocks are squarish, so that their windows overlap, unless there are too few rows.
  const int64_t rows = set.rows(functor.stencil);
  const int log_width = lesser(ceil_log2(set.counts[kX]), rows >= 8 ? 5 : ceil_log2(kPixelThreads));
  const int64_t across = ceil_div(set.counts[kX], 1 << log_width);
  const int64_t blocks = across * ceil_div(rows, kPixelThreads >> log_width);
  const int64_t most = only_if != nullptr ? 4 * context.device.multiprocessors : INT32_MAX;
  launch(context, visit_pixels<Functor>, {lesser(blocks, most), kPixelThreads}, functor, set,
         log_width, across, blocks, only_if, wanted);
}

template <class Functor>
void for_each_pixel(const Context& context, const Functor& functor) {
  for_each_pixel(context, functor, PixelSet(functor.stencil));
}

}  // namespace thops::cuda
