#pragma once

#include <type_traits>

#include "core/primitives/sorting_network.h"
#include "cuda/primitives/slices/tile.cuh"

namespace thops::cuda {

// Slices short enough for one thread to sort in its registers.
inline constexpr int kMaxThreadSliceLength = 32;
inline constexpr int kLogThreadSliceBlock = 7;
inline constexpr int kThreadSliceBlock = 1 << kLogThreadSliceBlock;

// Calls `body` with the smallest compiled capacity that holds `length`. The steps are close enough
// that padding never doubles the work.
template <class Body>
void with_thread_capacity(int64_t length, Body body) {
  if (length <= 4) return body(std::integral_constant<int, 4>{});
  if (length <= 9) return body(std::integral_constant<int, 9>{});
  if (length <= 16) return body(std::integral_constant<int, 16>{});
  if (length <= 24) return body(std::integral_constant<int, 24>{});
  return body(std::integral_constant<int, kMaxThreadSliceLength>{});
}

// An odd pitch puts the rows of a warp in different banks.
THOPS_INLINE TileShape thread_tile_shape(const SlicePlan& plan) {
  return {kLogThreadSliceBlock, static_cast<int>(plan.length) | 1};
}

template <class Key>
Grid thread_slice_grid(const SlicePlan& plan) {
  const TileShape shape = thread_tile_shape(plan);
  return {shape.blocks(plan), kThreadSliceBlock,
          plan.interleaved() ? 0 : shape.shared_bytes<Key>()};
}

// One slice in one thread's registers, padded with the largest key.
template <class Key, int Capacity>
struct ThreadSlice {
  WideKey<Key> keys[Capacity];
  SliceOffsets at;
  bool is_real;

  __device__ ThreadSlice(const KeyedSlices<Key>& input, uint32_t block) {
    const SlicePlan& plan = input.plan;
    const int length = static_cast<int>(plan.length);
    const int64_t slice = int64_t{block} * kThreadSliceBlock + threadIdx.x;
    is_real = slice < plan.slices;
    if (plan.interleaved()) {
      // Neighbouring threads already read neighbouring addresses.
      at = plan.locate(is_real ? slice : 0);
      const Key* source = input.data + at.input;
#pragma unroll
      for (int i = 0; i < Capacity; ++i, source += plan.stride) {
        keys[i] = i < length ? __ldg(source) : 0;
      }
#pragma unroll
      for (int i = 0; i < Capacity; ++i) {
        keys[i] = i < length ? input.codec.encode(static_cast<Key>(keys[i])) : kMaxKey<Key>;
      }
    } else {
      SharedArena arena;
      const Tile<Key> tile(input, thread_tile_shape(plan), block, arena);
      at = tile.offsets(threadIdx.x);
#pragma unroll
      for (int i = 0; i < Capacity; ++i)
        keys[i] = i < length ? tile.row(threadIdx.x)[i] : kMaxKey<Key>;
    }
  }

  __device__ void sort_into(WideKey<Key> (&sorted)[Capacity]) const {
#pragma unroll
    for (int i = 0; i < Capacity; ++i) sorted[i] = keys[i];
    sort_registers(sorted);
  }

  // By comparisons, because an index unknown at compile time would move the array out of registers.
  __device__ static WideKey<Key> pick(const WideKey<Key> (&array)[Capacity], uint32_t index) {
    WideKey<Key> picked = array[0];
#pragma unroll
    for (int i = 1; i < Capacity; ++i) picked = i == index ? array[i] : picked;
    return picked;
  }

  __device__ int first_index_of(WideKey<Key> key) const {
    int index = 0;
#pragma unroll
    for (int i = Capacity - 1; i >= 0; --i) index = keys[i] == key ? i : index;
    return index;
  }
};

}  // namespace thops::cuda
