#pragma once

#include "core/filters/rank.h"
#include "cuda/filters/tile.cuh"

// Registers are 32 bits wide, so narrower elements share the kernels of int32.
namespace thops::cuda {

template <class Body>
void with_register_key(DType dtype, Body body) {
  if (width_of(dtype) == 8) return body(int64_t{});
  body(int32_t{});
}

// With `keeps_larger`, the tile gets the maximum of the planes.
template <class Key>
struct KeyFiller {
  WindowCodec<Key> codec;
  Key constant;
  bool keeps_larger;
  bool flag = false;  // a -0 or a NaN

  template <class Element>
  __device__ Key convert(Element element) {
    return codec.key_of(element, flag);
  }

  __device__ void put(Quad<Key>* cell, Quad<Key> keys) const {
    if (keeps_larger) {
      const Quad<Key> earlier = *cell;
#pragma unroll
      for (int i = 0; i < 4; ++i) keys.at[i] = greater(keys.at[i], earlier.at[i]);
    }
    *cell = keys;
  }
};

template <class Key>
struct KeyImages {
  Stencil stencil;
  const void* input;
  void* output;
  WindowCodec<Key> codec;
  int* needs_restoring;

  KeyImages(const RankProblem& problem, bool is_reversed, int* needs_restoring)
      : stencil(problem.stencil),
        input(problem.input),
        output(problem.output),
        codec(problem, is_reversed),
        needs_restoring(needs_restoring) {}

  // Calls `body` with a value of the signed integer as wide as an element.
  template <class Body>
  __device__ __forceinline__ void with_element(Body body) const {
    if constexpr (sizeof(Key) == 4) {
      if (codec.unused_bits() == 24) return body(int8_t{});
      if (codec.unused_bits() == 16) return body(int16_t{});
    }
    body(Key{});
  }

  // As load_tile. Returns whether this thread met a -0 or a NaN.
  __device__ __forceinline__ bool load(int first_cell, const Tiling& tiling,
                                       const TileOrigin& origin, int64_t z,
                                       bool keeps_larger = false) const {
    bool is_lossy = false;
    with_element([&](auto type) {
      using Element = decltype(type);
      const GlobalReader<Element> reader{static_cast<const Element*>(input) + origin.image.input};
      is_lossy = load_tile(first_cell, stencil, tiling, origin, z, reader,
                           KeyFiller<Key>{codec, codec.constant(), keeps_larger});
    });
    return is_lossy;
  }

  // A barrier too. Returns whether the block has met a -0 or a NaN.
  __device__ bool report(bool is_lossy) const {
    const bool any = __syncthreads_or(is_lossy || codec.constant_is_lossy()) != 0;
    if (any && threadIdx.x == 0) *needs_restoring = 1;
    return any;
  }

  __device__ __forceinline__ void store(int64_t offset, Key key) const {
    with_element([&](auto type) {
      using Element = decltype(type);
      static_cast<Element*>(output)[offset] = codec.template element_of<Element>(key);
    });
  }
};

}  // namespace thops::cuda
