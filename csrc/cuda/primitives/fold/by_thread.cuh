#pragma once

#include "cuda/primitives/bits.cuh"
#include "cuda/primitives/fold/share.cuh"
#include "cuda/primitives/fold/slab_shape.h"
#include "cuda/runtime/launch.cuh"

// Folds short slices. A block copies its part of the input to shared memory as it lies, and each
// thread then folds whole slices from there.
namespace thops::cuda {

// The elements `step` apart from `first` are taken eight at a time, a period apart. Those sums are
// added in halves too, which is a tree of neighbours if they come in bit-reversed order.
template <bool Shrinks, class Fold>
__device__ __forceinline__ Share<Fold> fold_slice(const Fold& fold, SliceOffsets at,
                                                  const typename Fold::Element* first, int step, int log_period) {
  using Value = typename Fold::Value;
  constexpr int kLevels = ceil_log2(kMaxSlabLength / 8);
  const auto length = static_cast<int>(fold.plan().length);
  const auto anchor = fold.anchor(at);
  Share<Fold> waiting[kLevels];
  Share<Fold> share;
#pragma unroll 1
  for (uint32_t turn = 0; turn < 1U << log_period; ++turn) {
    const int start = __brev(turn) >> 1 >> (31 - log_period);
    Value values[8];
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const int position = start + (i << log_period);
      values[i] = Fold::kPadding;
      if (position < length)
        values[i] = shrunk_if<Fold, Shrinks>(fold.prepare(convert<Value>(first[position * step]), anchor));
    }
    share = share_of<Fold>(values, start, log_period);
#pragma unroll
    for (int level = 0; level < kLevels; ++level) {
      if ((turn >> level & 1) == 0) {
        waiting[level] = share;
        break;
      }
      share = ShareJoiner<Fold>::add(waiting[level], share);
    }
  }
  return share;
}

template <class Fold>
__global__ void __launch_bounds__(kSlabThreads)
    fold_slabs(const __grid_constant__ Fold fold, const __grid_constant__ SlabShape shape) {
  using Element = typename Fold::Element;
  const SlicePlan& plan = fold.plan();
  const int columns = shape.columns.value();
  const int slab_length = static_cast<int>(plan.length) * columns;
  const int64_t first_slab = int64_t{blockIdx.x} * shape.slabs_per_block;
  const auto slabs = static_cast<int>(lesser<int64_t>(shape.slabs - first_slab, shape.slabs_per_block));
  const Element* source = fold.source.data + first_slab * slab_length;
  const Element* end = source + slabs * slab_length;

  const int lead = reinterpret_cast<uintptr_t>(source) % sizeof(uint4) / sizeof(Element);
  const auto* packs = reinterpret_cast<const uint4*>(source - lead);
  const int whole_packs = (lead + slabs * slab_length) / kPerPack<Element>;
  auto* copy = SharedArena().take<uint4>(0);
#pragma unroll 4
  for (int i = threadIdx.x; i < whole_packs; i += kSlabThreads) copy[i] = __ldg(packs + i);
  auto* elements = reinterpret_cast<Element*>(copy) + lead;
  if (const Element* rest = reinterpret_cast<const Element*>(packs + whole_packs) + threadIdx.x; rest < end)
    elements[rest - source] = *rest;
  __syncthreads();

#pragma unroll 1
  for (uint32_t slice = threadIdx.x; slice < slabs * columns; slice += kSlabThreads) {
    uint32_t slab = slice;
    const uint32_t column = shape.columns.split(slab);
    const int offset = slab * slab_length + column;
    const SliceOffsets at{source - fold.source.data + offset,
                          (first_slab + slab) * plan.batch[columns > 1].output_stride + column * plan.batch[0].output_stride};
    const Share<Fold> sum = fold_slice<false>(fold, at, elements + offset, columns, shape.log_period);
    typename Fold::State state = state_of<Fold>(sum, 0);
    if constexpr (Fold::kMayOverflow) {
      if (!isfinite(sum.part[0]))
        state = Fold::state_after_overflow(fold_slice<true>(fold, at, elements + offset, columns, shape.log_period).part[0]);
    }
    fold.finish(state, at);
  }
}

template <class Fold>
void fold_by_thread(Context& context, const Fold& fold, const SlabShape& shape) {
  using Element = typename Fold::Element;
  const int64_t elements = shape.slabs_per_block * fold.plan().length * shape.columns.value();
  launch(context, fold_slabs<Fold>,
         {ceil_div(shape.slabs, shape.slabs_per_block), kSlabThreads, shared_bytes_for<Element>(elements + kPerPack<Element>)},
         fold, shape);
}

}  // namespace thops::cuda
