#pragma once

#include "core/filters/numbers.h"
#include "cuda/filters/tile.cuh"

namespace thops::cuda {

// With `is_weighted`, the tile gets the weighted sum of the planes.
template <class Work>
struct NumberFiller {
  Work constant;
  Hazards hazards{};
  Work weight = 1;
  bool is_weighted = false;
  bool is_first_plane = true;
  bool flag = false;  // whether it met a hazard

  template <class Element>
  __device__ Work convert(Element element) {
    const auto number = thops::convert<Work>(element);
    if constexpr (!std::is_integral_v<Element>) flag |= hazards.include(number);
    return number;
  }

  __device__ void put(Quad<Work>* cell, Quad<Work> values) const {
    if (is_weighted) {
      const Quad<Work> sums = is_first_plane ? Quad<Work>{-0.0, -0.0, -0.0, -0.0} : *cell;
#pragma unroll
      for (int i = 0; i < 4; ++i) values.at[i] = fma(weight, values.at[i], sums.at[i]);
    }
    *cell = values;
  }
};

// As load_tile. `channel` is an offset into the image.
template <class Work>
__device__ __forceinline__ void load_numbers(int first_cell, const NumberImages& images,
                                             const Tiling& tiling, const TileOrigin& origin,
                                             int64_t z, NumberFiller<Work> filler,
                                             int64_t channel = 0) {
  with_number_type<Work>(images.dtype, [&](auto type) {
    using Element = decltype(type);
    const GlobalReader<Element> reader{static_cast<const Element*>(images.input) +
                                       origin.image.input + channel};
    if (load_tile(first_cell, images.stencil, tiling, origin, z, reader, filler))
      filler.hazards.report();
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
