#pragma once

#include "core/primitives/fold/sinks.h"
#include "cpu/primitives/fold/column_leaf.h"
#include "cpu/primitives/fold/parts.h"
#include "cpu/primitives/narrow.h"
#include "cpu/primitives/slices/lane_group.h"

// Folds tiles of slices, with one in each vector lane.
namespace thops::cpu::THOPS_ISA {

// Splits each run of slices evenly into tiles, at multiples of `step` slices.
struct ColumnTiles {
  int64_t run;
  int64_t runs;
  int step;
  int64_t per_run;

  // There are at least `wanted` tiles if the runs allow, and none is wider than `widest`.
  ColumnTiles(int64_t slices, int64_t run, int step, int widest, int64_t wanted)
      : run(run), runs(slices / run), step(step) {
    per_run = greater(ceil_div(ceil_div(run, step), widest / step),
                      lesser(ceil_div(wanted, runs), run / step));
  }

  int64_t count() const { return runs * per_run; }
  int64_t mean_width() const { return run / per_run; }

  // Rounding up makes the last tile of a run the narrowest, with room for the slices left over.
  int64_t first_slice(int64_t tile) const {
    if (per_run == 1) return tile * run;
    const int64_t outer = quotient(tile, per_run);
    return outer * run +
           quotient((tile - outer * per_run) * (run / step) + per_run - 1, per_run) * step;
  }
};

// For a rule whose result does not depend on the anchor.
template <class Fold>
THOPS_INLINE float result_as_float(const Fold& fold, typename Fold::State state) {
  float rounded = 0;
  fold.conclude(state, fold.plan().length, {},
                [&](auto result) THOPS_INLINE_LAMBDA { rounded = static_cast<float>(result); });
  return rounded;
}

// By value: the compiler then knows that the results do not overwrite the fold, and vectorises.
template <class Fold>
__attribute__((noinline)) void finish_columns(
    const Fold fold, const typename Fold::State* __restrict states, int columns, SliceOffsets at,
    int64_t input_stride = 1) {  // NOLINT(performance-unnecessary-value-param)
  const int64_t stride = fold.plan().batch[0].output_stride;
  if (stride != 1 || !fold.source.has_one_stride()) {
    for (int i = 0; i < columns; ++i)
      fold.finish(states[i], {at.input + i * input_stride, at.output + i * stride});
    return;
  }
  using Element = typename Fold::Element;
  if constexpr (sizeof(Element) <= sizeof(float) &&
                std::is_same_v<decltype(fold.sink), FloatSink>) {
    // The compiler would not vectorise the sink's choice of a format, nor then the rest.
    if (width_of(fold.sink.dtype) == sizeof(Element)) {
      alignas(64) float wide[kMaxColumns<Fold>];
#pragma omp simd
      for (int i = 0; i < columns; ++i) wide[i] = result_as_float(fold, states[i]);
      return store_rounded(static_cast<Element*>(fold.sink.results) + at.output, wide, columns);
    }
  }
#pragma omp simd
  for (int i = 0; i < columns; ++i)
    fold.finish(states[i], {at.input + i * input_stride, at.output + i});
}

// How many rows of a narrow matrix to see as one, for ColumnLeaf.
template <class Fold>
int rows_to_stack(const Fold& fold) {
  const SlicePlan& plan = fold.plan();
  const int64_t run = plan.batch[0].size;
  if (plan.stride != run || !fold.source.has_one_stride()) return 1;
  // Each stacked row ends as a column to merge, so short slices take fewer.
  int stacked = 1;
  while (run * stacked * sizeof(typename Fold::Element) < 256 && stacked < 64 &&
         (32 * stacked <= plan.length || run * stacked < kLanes<typename Fold::Value>)) {
    stacked *= 2;
  }
  return stacked;
}

// For slices that are neighbours in memory.
template <class Fold>
void fold_columns(const Fold& fold) {
  const SlicePlan& plan = fold.plan();
  const int stacked = rows_to_stack(fold);
  const int64_t leaf_length = ColumnLeaf<Fold>::length(stacked);
  const int64_t leaves = leaves_of(plan.length, leaf_length);
  const int64_t threads =
      lesser<int64_t>(available_threads(), plan.slices * plan.length / kFoldElementsPerThread);
  const ColumnTiles tiles(plan.slices, plan.batch[0].size, kLanes<typename Fold::Value>,
                          kMaxColumns<Fold>, leaves < threads && stacked == 1 ? threads : 0);
  const FoldParts<Fold> parts(fold, tiles.count(), leaves);
  const int64_t grain =
      grain_for(plan.length / parts.count() * tiles.mean_width() + 1, kFoldElementsPerThread);
  parallel_for(parts.count() * tiles.count(), grain, [&](int64_t begin, int64_t end) {
    for (int64_t item = begin; item < end; ++item) {
      const int64_t part = quotient(item, tiles.count());
      const int64_t tile = item - part * tiles.count();
      const int64_t slice = tiles.first_slice(tile);
      const int columns = static_cast<int>(tiles.first_slice(tile + 1) - slice);
      const SliceOffsets at = plan.locate(slice);
      ColumnLeaf<Fold> folder(fold, at, columns, stacked);
      auto leaf = [&](int64_t number, typename Fold::State * states) __attribute__((noinline)) {
        const int64_t start = number * leaf_length;
        folder.states(start, static_cast<int>(lesser(plan.length - start, leaf_length)), states);
      };
      typename Fold::State states[kMaxColumns<Fold>];
      fold_tree<Fold, kMaxColumns<Fold>>(parts.first_leaf(part), parts.leaves_in(part), columns,
                                         parts.count() > 1 ? parts.partials(part, slice) : states,
                                         leaf);
      if (parts.count() == 1) finish_columns(fold, states, columns, at);
    }
  });
  parts.merge();
}

// How many consecutive slices have evenly spaced results.
inline int64_t run_of_results(const SlicePlan& plan) {
  int64_t run = plan.batch[0].size;
  for (int dim = 1; dim < plan.batch_dims; ++dim) {
    if (plan.batch[dim].output_stride != run * plan.batch[0].output_stride) break;
    run *= plan.batch[dim].size;
  }
  return run;
}

// For short slices in any layout. It copies each tile so that its slices are neighbours.
template <class Fold>
void fold_copied_columns(const Fold& fold) {
  using Bits = BitsOf<typename Fold::Element>;
  constexpr int kGroup = kLanes<Bits>;
  constexpr int64_t kTileVectors = (16 << 10) / kVectorBytes;
  const SlicePlan& plan = fold.plan();
  const SliceMemory<Bits> memory(plan, reinterpret_cast<const Bits*>(fold.source.data));
  const auto groups = static_cast<int>(
      std::clamp<int64_t>(kTileVectors / plan.length, 2, lesser(kMaxColumns<Fold>, 512) / kGroup));
  const ColumnTiles tiles(plan.slices, run_of_results(plan), kGroup, groups * kGroup, 0);
  const int64_t grain = grain_for((plan.length + 4) * tiles.mean_width(), kFoldElementsPerThread);
  parallel_for(tiles.count(), grain, [&](int64_t begin, int64_t end) {
    // Reading a group may overwrite the vector after each of its own.
    const int64_t pitch = groups + 1;
    const Buffer<Vector<Bits>> copy(pitch * plan.length);
    Fold local = fold;
    local.source.data = reinterpret_cast<const typename Fold::Element*>(copy.data());
    local.source.plan.stride = pitch * kGroup;
    for (int64_t tile = begin; tile < end; ++tile) {
      const int64_t first = tiles.first_slice(tile);
      const auto columns = static_cast<int>(tiles.first_slice(tile + 1) - first);
      const SliceOffsets at{0, plan.locate(first).output};
      read_lane_groups(memory, first, columns, copy.data(), pitch);
      typename Fold::State states[kMaxColumns<Fold>];
      ColumnLeaf<Fold>(local, at, columns, 1).states(0, static_cast<int>(plan.length), states);
      finish_columns(local, states, columns, at);
    }
  });
}

}  // namespace thops::cpu::THOPS_ISA
