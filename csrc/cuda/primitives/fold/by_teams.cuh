#pragma once

#include "cuda/primitives/fold/shape.h"
#include "cuda/primitives/fold/tree.cuh"

// Folds any layout. A team of up to 32 threads takes a leaf, thread r the positions r, r + team
// size, and so on; that is the order of core/primitives/fold/order.h for any team size. The loads
// are scalar, 16 in flight per thread, which fills the memory pipeline at any alignment and stride.
//
// This file has no host code, so that generated kernels can run the same folds.
namespace thops::cuda {

// Loads and prepares `count` elements of a slice: position `first` and every 2^log_step after it.
template <class Fold>
__device__ __forceinline__ void load_share(const Fold& fold, SliceOffsets at, int64_t first,
                                           int log_step, int count,
                                           typename Fold::Value (&values)[kFoldLoads]) {
  const auto anchor = fold.anchor(at);
#pragma unroll
  for (int i = 0; i < kFoldLoads; ++i) {
    values[i] = Fold::kPadding;
    if (i >= count) continue;
    const auto element = fold.source.element(at, first + (i << log_step));
    values[i] = fold.prepare(convert<typename Fold::Value>(element), anchor);
  }
}

// The same from memory, with fewer instructions for the addresses.
template <class Fold>
__device__ __forceinline__ void load_strided_share(const Fold& fold, SliceOffsets at, int64_t first,
                                                   int log_step, int count,
                                                   typename Fold::Value (&values)[kFoldLoads]) {
  using Element = typename Fold::Element;
  const auto& strided = fold.source;
  const int64_t stride = strided.plan.stride;
  const Element* slice = fold.source.data + at.input;
  const auto anchor = fold.anchor(at);
  const auto prepared = [&](Element x) {
    return fold.prepare(convert<typename Fold::Value>(x), anchor);
  };

  Element elements[kFoldLoads];
  const Element* source = slice + strided.offset_of(first);
  const int64_t run = strided.positions.batch[0].size;
  if (!strided.has_one_stride() && first % run + ((count - 1) << log_step) >= run) {
    // The share crosses from one run of the innermost dim into the next.
#pragma unroll 1
    for (int i = 0; i < count; ++i) {
      const Element element = slice[strided.offset_of(first + (i << log_step))];
#pragma unroll
      for (int k = 0; k < kFoldLoads; ++k) elements[k] = k == i ? element : elements[k];
    }
  } else if (count == kFoldLoads && stride < 1 << 24) {
    // The common case, with no test and one instruction per address
    const int step = static_cast<int>(stride) << log_step;
#pragma unroll
    for (int i = 0; i < kFoldLoads; ++i) elements[i] = source[int64_t{i} * step];
#pragma unroll
    for (int i = 0; i < kFoldLoads; ++i) values[i] = prepared(elements[i]);
    return;
  } else {
#pragma unroll
    for (int i = 0; i < kFoldLoads; ++i, source += stride << log_step) {
      if (i < count) elements[i] = *source;
    }
  }
#pragma unroll
  for (int i = 0; i < kFoldLoads; ++i)
    values[i] = i < count ? prepared(elements[i]) : Fold::kPadding;
}

// Shuffles need a team's threads side by side. Where loads are better arranged across slices, a
// thread works for the `seat` that it would have in that order, and hands values over to it.
struct Seating {
  int seat;
  bool hands_over;
  void* memory;

  template <class T>
  __device__ T to_seat(T value) const {
    if (!hands_over) return value;
    T* places = static_cast<T*>(memory);
    __syncthreads();
    places[seat + seat / kWarpSize] = value;
    __syncthreads();
    return places[threadIdx.x + threadIdx.x / kWarpSize];
  }
};

// One block's work. The grid has shape.slice_tiles * shape.parts blocks of 2^shape.log_threads().
template <class Fold>
__device__ __forceinline__ void fold_leaves_in_block(const Fold& fold, FoldShape shape,
                                                     typename Fold::State* partials) {
  using State = typename Fold::State;
  __builtin_assume(shape.log_team <= 5);
  const SlicePlan& plan = fold.plan();
  const Team team(shape.log_team);
  const uint32_t part = shape.parts == 1 ? 0 : blockIdx.x / shape.slice_tiles;
  const int64_t first_slice = int64_t{blockIdx.x - part * shape.slice_tiles} << shape.log_slices;
  const int64_t first_leaf = int64_t{part} << shape.log_leaves;
  const auto leaves =
      static_cast<int>(lesser<int64_t>(fold.leaves() - first_leaf, 1 << shape.log_leaves));
  const int state_count = 1 << (shape.log_slices + shape.log_leaves);
  const int group_mask = (1 << shape.log_groups) - 1;

  SharedArena arena;
  State* states = arena.take<State>(state_count);
  const int tid = threadIdx.x;
  const int across_seat =
      ((tid & ((1 << shape.log_slices) - 1)) << (shape.log_groups + shape.log_team)) +
      (tid >> shape.log_slices);
  const bool hands_over = shape.across && team.size > 1;
  const Seating seating{hands_over ? across_seat : tid, hands_over, arena.take<State>(0)};
  const int rank = seating.seat & (team.size - 1);
  const int group = seating.seat >> shape.log_team & group_mask;
  const int64_t slice = first_slice + (seating.seat >> (shape.log_team + shape.log_groups));
  const SliceOffsets at = plan.locate(lesser(slice, plan.slices - 1));

  for (int base = 0; base < leaves; base += group_mask + 1) {
    const int64_t start = (first_leaf + base + group) * kLeafLength;
    const auto left =
        static_cast<int>(greater<int64_t>(lesser<int64_t>(plan.length - start, kLeafLength), 0));
    typename Fold::Value values[kFoldLoads];
    const int count = (left - rank + team.size - 1) >> shape.log_team;
    if constexpr (Fold::kIsStrided) {
      load_strided_share(fold, at, start + rank, shape.log_team, count, values);
    } else {
      load_share(fold, at, start + rank, shape.log_team, count, values);
    }

    const auto add_leaf = [&] {
      auto sum = seating.to_seat(add_terms<Fold>(values, rank, shape.log_team));
#pragma unroll
      for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
        if (distance < team.size) sum = Fold::add(sum, shuffle_xor(sum, distance));
      }
      return sum;
    };
    const auto sum = add_leaf();

    const int leaf = base + (team.number & group_mask);
    State state = Fold::state(sum, {}, (first_leaf + leaf) * kLeafLength);
    if constexpr (Fold::kMayOverflow) {
      const bool is_lost = !isfinite(sum.part[0]);
      if (hands_over ? __syncthreads_or(is_lost) : __any_sync(kAllLanes, is_lost)) {
#pragma unroll
        for (auto& value : values) value *= Fold::kShrink;
        const auto shrunk = add_leaf();
        if (is_lost) state = Fold::state_after_overflow(shrunk.part[0]);
      }
    }
    if (fold.leaves() == 1 && !hands_over) {
      if (team.rank == 0 && slice < plan.slices) fold.finish(state, at);
      return;
    }
    if (team.rank == 0)
      states[(team.number >> shape.log_groups << shape.log_leaves) + leaf] = state;
  }

  merge_neighbours<Fold>(states, state_count, shape.log_leaves, leaves);
  if (tid >= 1 << shape.log_slices || first_slice + tid >= plan.slices) return;
  const State state = states[tid << shape.log_leaves];
  if (shape.parts == 1) {
    fold.finish(state, plan.locate(first_slice + tid));
  } else {
    partials[(first_slice + tid) * shape.parts + part] = state;
  }
}

}  // namespace thops::cuda
