#pragma once

#include "cpu/primitives/fold/by_columns.h"

// Folds slices of one leaf at unit stride. Each is folded into one vector. The lanes of many such
// vectors are then folded together, and their results are finished in vectors too.
namespace thops::cpu::THOPS_ISA {

// Lane i of the result has the lanes of rows[i], folded in halves.
template <class Fold, int Lanes, class Sums>
THOPS_INLINE Sums fold_lanes_of_each(Sums (&rows)[Lanes]) {
  using Bits = BitsOf<typename Fold::Value>;
  unroll<ceil_log2(Lanes)>([&](auto step) THOPS_INLINE_LAMBDA {
    constexpr int kDistance = Lanes / 2 >> step;
    const auto is_low = (lane_numbers<Bits>() & static_cast<Bits>(kDistance)) == 0;
    for (int row = 0; row < kDistance; ++row) {
      Sums own;
      Sums other;
      for (int i = 0; i < Fold::kTerms; ++i) {
        const auto low = rows[row].part[i];
        const auto high = rows[row + kDistance].part[i];
        own.part[i] = is_low ? low : high;
        other.part[i] = swap_lanes<kDistance>(is_low ? high : low);
      }
      rows[row] = Fold::add(own, other);
    }
  });
  return rows[0];
}

// The states of `count` slices that lie evenly apart.
template <class Fold>
__attribute__((noinline)) void short_row_states(const Fold fold, SliceOffsets first, int count,
                                                typename Fold::State* __restrict states) {
  using Value = typename Fold::Value;
  constexpr int kWidth = kLanes<Value>;
  const auto length = static_cast<int>(fold.plan().length);
  const BatchDim along = fold.plan().batch[0];
  const auto at = [&](int slice) THOPS_INLINE_LAMBDA -> SliceOffsets {
    return {first.input + slice * along.input_stride, first.output + slice * along.output_stride};
  };
  alignas(64) Value totals[Fold::kTerms][kMaxColumns<Fold> + kWidth];
  alignas(64) Value peaks[Fold::kPicksPeak ? kMaxColumns<Fold> : 1];
  for (int start = 0; start < count; start += kWidth) {
    Terms<Vector<Value>, Fold::kTerms> rows[kWidth];
    const int live = lesser(count - start, kWidth);
    for (int row = 0; row < live; ++row) {
      const bool is_followed = start + row + 1 < count && along.input_stride >= kWidth;
      const auto [sums, peak] = RowLeaf<Fold>::template add_lanes<false>(
          fold, fold.source.data + at(start + row).input, length, fold.anchor(at(start + row)),
          is_followed);
      rows[row] = sums;
      if constexpr (Fold::kPicksPeak) peaks[start + row] = peak;
    }
    for (int row = live; row < kWidth; ++row) rows[row] = rows[0];
    const auto sums = fold_lanes_of_each<Fold>(rows);
    for (int i = 0; i < Fold::kTerms; ++i) store(totals[i] + start, sums.part[i]);
  }
  int lost = 0;
  for (int slice = 0; slice < count; ++slice) {
    Terms<Value, Fold::kTerms> total;
    for (int i = 0; i < Fold::kTerms; ++i) total.part[i] = totals[i][slice];
    states[slice] = Fold::state(total, Fold::kPicksPeak ? peaks[slice] : Value{}, 0);
    if constexpr (Fold::kMayOverflow) lost += total.part[0] * 0 != 0;
  }
  if constexpr (Fold::kMayOverflow) {
    for (int slice = 0; lost > 0 && slice < count; ++slice) {
      if (std::isfinite(totals[0][slice])) continue;
      states[slice] =
          RowLeaf<Fold>::state_after_overflow(fold, fold.source.data + at(slice).input, length);
    }
  }
}

template <class Fold>
void fold_short_rows(const Fold& fold) {
  const SlicePlan& plan = fold.plan();
  const ColumnTiles tiles(plan.slices, plan.batch[0].size, kLanes<typename Fold::Value>,
                          lesser(kMaxColumns<Fold>, 128), 0);
  const int64_t grain = grain_for((plan.length + 16) * tiles.mean_width(), kFoldElementsPerThread);
  parallel_for(tiles.count(), grain, [&](int64_t begin, int64_t end) {
    for (int64_t tile = begin; tile < end; ++tile) {
      const int64_t first = tiles.first_slice(tile);
      const auto count = static_cast<int>(tiles.first_slice(tile + 1) - first);
      const SliceOffsets at = plan.locate(first);
      typename Fold::State states[kMaxColumns<Fold>];
      short_row_states(fold, at, count, states);
      finish_columns(fold, states, count, at, plan.batch[0].input_stride);
    }
  });
}

}  // namespace thops::cpu::THOPS_ISA
