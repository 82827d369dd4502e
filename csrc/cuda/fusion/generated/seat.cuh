// A thread's place among the slices. The kernel defines kShape and kWordCount before this.
#pragma once

#include "cuda/fusion/generated/packs.cuh"
#include "cuda/fusion/generated/slice_shape.h"

using thops::greater;
using thops::lesser;
using thops::cuda::SliceWords;

using Index = std::conditional_t<kShape.has_wide_index != 0, long long, int>;

constexpr SliceWords kWords{kShape.rank};
constexpr int kThreads = kShape.threads();
constexpr int kGroups = kShape.groups;
constexpr int kPacks = kShape.packs;
constexpr int kPack = kShape.pack;
constexpr int kSide = kShape.side();
constexpr int kSlices = kShape.thread_slices();
constexpr int kElements = kShape.thread_elements();
constexpr int kBatchRank = kShape.rank - kShape.slice_rank;

struct Arguments {
  unsigned long long word[kWordCount];

  __device__ __forceinline__ Index operator[](int position) const { return Index(word[position]); }
};

template <class T>
__device__ __forceinline__ T* shared_at(int offset) {
  extern __shared__ __align__(16) unsigned char shared[];
  return reinterpret_cast<T*>(shared + offset);
}

__device__ __forceinline__ unsigned shared_address(const void* pointer) {
  return static_cast<unsigned>(__cvta_generic_to_shared(pointer));
}

// Unlike __syncthreads, these may be reached at different places by different warps.
__device__ __forceinline__ void meet() {
  asm volatile("barrier.sync 0;" ::: "memory");
}

__device__ __forceinline__ bool meet_and_ask_any(bool answer) {
  unsigned any;
  asm volatile(
      "{ .reg .pred p; setp.ne.u32 p, %1, 0; barrier.red.or.pred p, 0, p; selp.u32 %0, 1, 0, p; }"
      : "=r"(any)
      : "r"(unsigned{answer})
      : "memory");
  return any != 0;
}

// A thread counts its elements through the lanes of a pack, the packs and the groups.
__device__ __forceinline__ constexpr int slice_of(int element) {
  return element / (kPacks * kPack) * kSide + element % kSide;
}

struct Seat {
  const Arguments& a;
  int column = threadIdx.x % kShape.columns;
  int member = threadIdx.x / kShape.columns % kShape.team;
  int leaf = threadIdx.x / (kShape.columns * kShape.team) % kShape.leaves;
  int slab = kShape.slabs == 1 ? 0 : threadIdx.x / (kThreads / kShape.slabs);
  int start_in_block = leaf * kShape.leaf_span() + member * kShape.along();
  Index part;
  Index first_slice;
  Index start;  // the position of its first pack
  int packs;    // that exist
  int step = 0;
  // Past the last slice a thread repeats that one, and stores nothing.
  Index coordinates[kGroups][kBatchRank];
  bool is_live[kGroups];

  // A launch that runs backwards starts with what the one before left in L2.
  __device__ __forceinline__ Seat(const Arguments& a, bool runs_backwards) : a(a) {
    const unsigned block = runs_backwards ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
    if constexpr (kShape.is_split != 0 && kShape.is_across != 0) {
      const unsigned tiles = a[SliceWords::kTiles];
      part = block / tiles;
      first_slice = Index(block % tiles) * kShape.tile_slices();
    } else {
      const unsigned parts = kShape.is_split != 0 ? a[SliceWords::kParts] : kShape.cluster;
      part = block % parts;
      first_slice = Index(block / parts) * kShape.tile_slices();
    }
    start = part * kShape.block_span() + start_in_block;
    constexpr int kGap = kShape.team * kShape.along();
    const int left = lesser<Index>(a[SliceWords::kLength] - start, kShape.leaf_span());
    packs = (left + kGap - 1) / kGap;
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      Index rest = clamped_slice(group);
#pragma unroll
      for (int dim = 0; dim + 1 < kBatchRank; ++dim)
        coordinates[group][dim] = coordinate(rest, kShape.slice_rank + dim);
      coordinates[group][kBatchRank - 1] = rest;
    }
    move_to(0);
  }

  __device__ __forceinline__ void move_to(int new_step) {
    step = new_step;
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      is_live[group] = exists(group);
      if constexpr (kShape.is_ragged_at >= 0) {
        is_live[group] &= coordinates[group][kShape.is_ragged_at - kShape.slice_rank] +
                              step * a[kWords.size(kShape.is_ragged_at)] <
                          a[SliceWords::kExtent];
      }
    }
  }

  // Whether all packs exist, in this thread and in all that it adds with directly.
  __device__ __forceinline__ bool is_among_full() const {
    if constexpr (kShape.is_across != 0) {
      return (part + 1) * kShape.block_span() <= a[SliceWords::kLength];
    } else {
      return __all_sync(thops::cuda::kAllLanes, packs >= kPacks);
    }
  }

  __device__ __forceinline__ Index coordinate(Index& rest, int dim) const {
    return split(rest, a[kWords.size(dim)], a.word[kWords.reciprocal(dim)]);
  }

  // Of a group's first slice
  __device__ __forceinline__ int in_tile(int group) const {
    return ((group * kShape.slabs + slab) * kShape.columns + column) * kSide;
  }
  __device__ __forceinline__ bool exists(int group) const {
    return kShape.tile_slices() == 1 || first_slice + in_tile(group) < a[SliceWords::kSlices];
  }
  __device__ __forceinline__ Index clamped_slice(int group) const {
    return exists(group) ? first_slice + in_tile(group) : a[SliceWords::kSlices] - kSide;
  }

  // Among the slices of all steps
  __device__ __forceinline__ long long cell(int slice) const {
    return static_cast<long long>(step) * a[SliceWords::kSlices] + clamped_slice(slice / kSide) +
           slice % kSide;
  }

  __device__ __forceinline__ bool has(int pack) const {
    return kShape.is_whole != 0 || (kShape.is_tight != 0 && pack + 1 < kPacks) || pack < packs;
  }

  __device__ __forceinline__ Index position(int element) const {
    return start + element / kPack % kPacks * kShape.team * kShape.along() +
           element % kShape.along();
  }

  __device__ __forceinline__ Index offset_of_slice(int operand, int slice) const {
    const int group = slice / kSide;
    Index offset = slice % kSide * a[kWords.stride(operand, kShape.slice_rank)];
#pragma unroll
    for (int dim = 0; dim < kBatchRank; ++dim)
      offset += coordinates[group][dim] * a[kWords.stride(operand, kShape.slice_rank + dim)];
    const bool is_moved = kShape.has_steps != 0 && (kShape.is_ragged_at < 0 || is_live[group]);
    return is_moved ? offset + step * a[kWords.step_stride(operand)] : offset;
  }

  __device__ __forceinline__ Index offset_of_position(int operand, Index position,
                                                      Index first_stride) const {
    Index offset = 0;
#pragma unroll
    for (int dim = 0; dim < kShape.slice_rank; ++dim) {
      offset += (dim + 1 < kShape.slice_rank ? coordinate(position, dim) : position) *
                (dim == 0 ? first_stride : a[kWords.stride(operand, dim)]);
    }
    return offset;
  }
};
