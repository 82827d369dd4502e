#pragma once

#include "cuda/primitives/bits.cuh"
#include "cuda/primitives/fold/share.cuh"
#include "cuda/primitives/fold/slab_shape.h"
#include "cuda/primitives/slices/alignment.h"
#include "cuda/runtime/launch.cuh"

// Folds short slices. A block copies its part of the input to shared memory as it lies, and each
// thread then folds whole slices from there.
namespace thops::cuda {

// Of `count` elements from position `start` on, a period apart. All threads have the same count, so
// each count has its own code, with no padding.
template <bool Shrinks, int Least = 1, int Most = 8, class Fold>
__device__ __forceinline__ Share<Fold> fold_few(const Fold& fold,
                                                AnchorOf<typename Fold::Value> anchor,
                                                const typename Fold::Element* first, int step,
                                                int start, int log_period, int count) {
  using Value = typename Fold::Value;
  if constexpr (Least < Most) {
    constexpr int kMiddle = (Least + Most) / 2;
    return count <= kMiddle ? fold_few<Shrinks, Least, kMiddle>(fold, anchor, first, step, start,
                                                                log_period, count)
                            : fold_few<Shrinks, kMiddle + 1, Most>(fold, anchor, first, step, start,
                                                                   log_period, count);
  } else {
    Value values[Least];
#pragma unroll
    for (int i = 0; i < Least; ++i)
      values[i] = shrunk_if<Fold, Shrinks>(fold.prepare(convert<Value>(first[i * step]), anchor));
    return add_terms<Fold>(values, start, log_period);
  }
}

// The elements `step` apart from `first` are taken up to eight at a time, a period apart. Those
// sums are added in halves too, which is a tree of neighbours if they come in bit-reversed order.
template <bool Shrinks, class Fold>
__device__ __forceinline__ Share<Fold> fold_slice(const Fold& fold, SliceOffsets at,
                                                  const typename Fold::Element* first, int step,
                                                  int log_period) {
  const auto last = static_cast<int>(fold.plan().length) - 1;
  const auto anchor = fold.anchor(at);
  Share<Fold> waiting[ceil_log2(kMaxSlabLength / 8)];
#pragma unroll 1
  for (uint32_t turn = 0;; ++turn) {
    const int start = __brev(turn) >> 1 >> (31 - log_period);
    Share<Fold> share = fold_few<Shrinks>(fold, anchor, first + start * step, step << log_period,
                                          start, log_period, ((last - start) >> log_period) + 1);
    if (log_period == 0) return share;
    int level = 0;
#pragma unroll 1
    for (; (turn >> level & 1) != 0; ++level) share = Fold::add(waiting[level], share);
    if (level == log_period) return share;
    waiting[level] = share;
  }
}

// Integers may be taken in any order, and so need no padding.
template <bool Shrinks, class Fold>
requires std::is_integral_v<typename Fold::Value> __device__ __forceinline__ Share<Fold> fold_slice(
    const Fold& fold, SliceOffsets, const typename Fold::Element* first, int step, int) {
  using Value = typename Fold::Value;
  const auto term_at = [&](int position) {
    return Fold::term(fold.prepare(convert<Value>(first[position * step]), {}), Value{},
                      Value(position));
  };
  Share<Fold> share = term_at(0);
#pragma unroll 4
  for (int position = 1; position < static_cast<int>(fold.plan().length); ++position)
    share = Fold::add(share, term_at(position));
  return share;
}

// Returns the copy of `source`. Runs are `stride` apart in memory.
template <class Element>
__device__ __forceinline__ const Element* copy_runs(const Element* source, int64_t stride,
                                                    int run_length, const SlabShape& shape) {
  constexpr int kInFlight = 4;
  Element* copy = SharedArena().take<Element>(0) + lead_of(source);
  if (shape.runs == 1 && source + run_length + kPerPack<Element> <= shape.memory_end) {
    const auto* packs = reinterpret_cast<const uint4*>(source - lead_of(source));
    const int count = (lead_of(source) + run_length + kPerPack<Element> - 1) / kPerPack<Element>;
#pragma unroll kInFlight
    for (int i = threadIdx.x; i < count; i += kSlabThreads)
      SharedArena().take<uint4>(0)[i] = __ldg(packs + i);
    __syncthreads();
    return copy;
  }
  const uint32_t count = shape.runs * shape.packs_per_run.value();
#pragma unroll 1
  for (uint32_t first = threadIdx.x; first < count; first += kInFlight * kSlabThreads) {
    uint4 packs[kInFlight];
    int places[kInFlight];
    uint32_t wanted = 0;
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      uint32_t run = first + i * kSlabThreads;
      const uint32_t pack = shape.packs_per_run.split(run);
      const Element* start = source + run * stride;
      const int offset = pack * kPerPack<Element> - lead_of(start);
      places[i] = run * shape.position_pitch + offset;
      if (run >= shape.runs || offset >= run_length) continue;
      wanted |= 1U << i;
      packs[i] = load_pack_before(start + offset, shape.memory_end);
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      if ((wanted >> i & 1) != 0) *reinterpret_cast<uint4*>(copy + places[i]) = packs[i];
    }
  }
  __syncthreads();
  return copy;
}

template <class Fold>
__global__ void __launch_bounds__(kSlabThreads)
    fold_slabs(const __grid_constant__ Fold fold, const __grid_constant__ SlabShape shape) {
  using Element = typename Fold::Element;
  const SlicePlan& plan = fold.plan();
  uint32_t block = blockIdx.x;
  const int64_t first_column =
      int64_t{shape.column_tiles.split(block)} * shape.tile_columns.value();
  const int64_t first_slab = int64_t{block} * shape.tile_slabs;
  const auto columns =
      static_cast<int>(lesser<int64_t>(shape.columns - first_column, shape.tile_columns.value()));
  const auto slabs = static_cast<int>(lesser<int64_t>(shape.slabs - first_slab, shape.tile_slabs));
  const int slab_length = static_cast<int>(plan.length) * columns;
  const SliceOffsets origin = plan.locate(first_slab * shape.columns + first_column);
  const Element* elements = copy_runs(fold.source.data + origin.input, plan.stride,
                                      shape.runs == 1 ? slabs * slab_length : columns, shape);

#pragma unroll 1
  for (uint32_t slice = threadIdx.x; slice < slabs * columns; slice += kSlabThreads) {
    uint32_t slab = slice;
    const uint32_t column = shape.tile_columns.split(slab);
    const int offset = slab * slab_length + column;
    const SliceOffsets at{origin.input + offset,
                          origin.output + slab * plan.batch[shape.columns > 1].output_stride +
                              column * plan.batch[0].output_stride};
    const Share<Fold> sum =
        fold_slice<false>(fold, at, elements + offset, shape.position_pitch, shape.log_period);
    typename Fold::State state = Fold::state(sum, {}, 0);
    if constexpr (Fold::kMayOverflow) {
      if (!isfinite(sum.part[0]))
        state = Fold::state_after_overflow(
            fold_slice<true>(fold, at, elements + offset, shape.position_pitch, shape.log_period)
                .part[0]);
    }
    fold.finish(state, at);
  }
}

template <class Fold>
void fold_by_thread(Context& context, const Fold& fold, const SlabShape& shape) {
  const int64_t blocks = ceil_div(shape.slabs, shape.tile_slabs) * shape.column_tiles.value();
  launch(context, fold_slabs<Fold>, {blocks, kSlabThreads, shape.shared_bytes}, fold, shape);
}

}  // namespace thops::cuda
