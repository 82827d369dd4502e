#pragma once

#include "cuda/primitives/fold/parts.cuh"
#include "cuda/primitives/fold/row_shape.h"
#include "cuda/primitives/fold/share.cuh"
#include "cuda/primitives/slices/alignment.h"

// Folds rows by a rule whose order is free. The threads of a team take the packs of a leaf in turn,
// and need no shared memory.
namespace thops::cuda {

// Folds the packs from `place` on, `step` apart. Elements count from `lead` and until `end`.
template <class Fold>
__device__ __forceinline__ Share<Fold> fold_batch(const Fold& fold,
                                                  const typename Fold::Element* elements, int place,
                                                  int step, int lead, int end,
                                                  const void* memory_end) {
  using Element = typename Fold::Element;
  using Value = typename Fold::Value;
  constexpr int kLanes = kPerPack<Element>;
  uint4 packs[kPacksPerBatch];
  if (place >= lead && place + (kPacksPerBatch - 1) * step + kLanes <= end) {
#pragma unroll
    for (int i = 0; i < kPacksPerBatch; ++i)
      packs[i] = __ldg(reinterpret_cast<const uint4*>(elements + place + i * step));
  } else {
    const bool is_last = elements + end + kLanes > memory_end;
#pragma unroll
    for (int i = 0; i < kPacksPerBatch; ++i) {
      const Element* source = elements + lesser(place + i * step, (end - 1) & -kLanes);
      packs[i] = is_last ? load_pack_before(source, memory_end)
                         : __ldg(reinterpret_cast<const uint4*>(source));
    }
#pragma unroll
    for (int i = 0; i < kPacksPerBatch; ++i)
      packs[i] = neutral_outside(fold, packs[i], i == 0 ? lead - place : 0, end - place - i * step);
  }

  return add_in_halves<Fold, kPacksPerBatch>([&](int i) {
    Value values[kLanes];
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane)
      values[lane] = fold.prepare(convert<Value>(element_of<Element>(packs[i], lane)), {});
    return add_terms<Fold>(values, place + i * step, 0);
  });
}

template <class Fold>
__global__ void __launch_bounds__(kRowThreads)
    fold_row_leaves(const __grid_constant__ Fold fold, const __grid_constant__ RowShape shape,
                    typename Fold::State* partials) {
  constexpr int kLanes = kPerPack<typename Fold::Element>;
  __builtin_assume(shape.log_team <= 5);
  const SlicePlan& plan = fold.plan();
  const Team team(shape.log_team);
  const uint32_t number = blockIdx.x * (kRowThreads >> shape.log_team) + team.number;
  uint32_t slice = lesser(number, shape.teams - 1);
  const int64_t start = int64_t{shape.leaves.split(slice)} * shape.leaf_length;
  const SliceOffsets at = plan.locate(slice);
  const auto* first = fold.source.data + at.input + start;
  const int lead = lead_of(first);
  const int end = lead + lesser<int64_t>(plan.length - start, shape.leaf_length);

  Share<Fold> share = empty_share<Fold>();
  const int step = team.size * kLanes;
#pragma unroll 1
  for (int place = team.rank * kLanes; place < end; place += kPacksPerBatch * step) {
    share =
        Fold::add(share, fold_batch(fold, first - lead, place, step, lead, end, shape.memory_end));
  }
#pragma unroll 1
  for (int distance = 1; distance < team.size; distance *= 2)
    share = Fold::add(share, shuffle_xor(share, distance));
  if (team.rank != 0 || number >= shape.teams) return;
  const typename Fold::State state = Fold::state(share, {}, start - lead);
  if (partials == nullptr) {
    fold.finish(state, at);
  } else {
    partials[number] = state;
  }
}

template <class Fold>
void fold_by_rows(Context& context, const Fold& fold, const RowShape& shape) {
  auto* partials = room_for_parts(context, fold, shape.leaves.value());
  launch(context, fold_row_leaves<Fold>,
         {ceil_div(shape.teams, kRowThreads >> shape.log_team), kRowThreads}, fold, shape,
         partials);
  merge_parts(context, fold, partials, shape.leaves.value());
}

}  // namespace thops::cuda
