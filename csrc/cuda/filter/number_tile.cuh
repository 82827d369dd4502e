#pragma once

#include "core/filter/numbers.h"
#include "cuda/filter/tile.cuh"

namespace thops::cuda {

// `image` is an offset into the input.
template <class Work, class Put = PutQuad>
__device__ __forceinline__ void load_numbers(Work* tile, const NumberImages& images,
                                             const Tiling& tiling, const TileOrigin& origin,
                                             int64_t image, int64_t z, Work constant,
                                             Put put = {}) {
  with_number_type<Work>(images.dtype, [&](auto type) {
    using Element = decltype(type);
    load_tile(
        tile, images.stencil, tiling, origin, z,
        GlobalReader<Element>{static_cast<const Element*>(images.input) + image}, constant,
        [](Element element) { return convert<Work>(element); }, put);
  });
}

template <class Work, int N>
__device__ __forceinline__ void store_numbers(const NumberImages& images, const TileColumn& column,
                                              const Work (&results)[N],
                                              int64_t channel_offset = 0) {
  with_number_type<Work>(images.output_dtype, [&](auto type) {
    using Element = decltype(type);
    Element* target = static_cast<Element*>(images.output) + column.offset + channel_offset;
#pragma unroll
    for (int i = 0; i < N; ++i, target += column.step) {
      if (i < column.count) *target = to_element<Element>(results[i]);
    }
  });
}

}  // namespace thops::cuda
