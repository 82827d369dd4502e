#pragma once

#include "core/tuning/routing.h"
#include "cpu/primitives/fold/column_leaf.h"
#include "cpu/primitives/fold/row_leaf.h"
#include "cpu/primitives/slices/slice_cursor.h"
#include "cpu/runtime/host.h"

// Splits a fold into tiles of slices and parts of their length, and merges leaves as
// core/primitives/fold/order.h prescribes.
namespace thops::cpu::THOPS_ISA {

inline constexpr int64_t kFoldElementsPerThread = 1 << 15;

// Folds `count` leaves of `width` slices as a tree of neighbours; leaf(number, states) folds one.
template <class Fold, int MaxWidth, class Leaf>
void fold_tree(int64_t first, int64_t count, int width, typename Fold::State* states, Leaf& leaf) {
  if (count == 1) return leaf(first, states);
  const auto half = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(count - 1)));
  typename Fold::State later[MaxWidth];
  fold_tree<Fold, MaxWidth>(first, half, width, states, leaf);
  fold_tree<Fold, MaxWidth>(first + half, count - half, width, later, leaf);
  for (int i = 0; i < width; ++i) states[i] = Fold::merge(states[i], later[i]);
}

// Aligned runs of leaves, as few as still give each thread several tiles to fold.
template <class Fold>
class FoldParts {
  using State = typename Fold::State;

 public:
  FoldParts(const Fold& fold, int64_t tiles) : fold_(fold), leaves_(fold.leaves()), run_(leaves_) {
    const SlicePlan& plan = fold.plan();
    if (leaves_ == 1 || plan.slices * plan.length < 2 * kFoldElementsPerThread) return;
    const int64_t threads = available_threads();
    if (threads == 1 || tiles % threads == 0 || tiles >= 8 * threads) return;
    run_ = static_cast<int64_t>(std::bit_floor(
        static_cast<uint64_t>(greater<int64_t>(leaves_ * tiles / (8 * threads), 1))));
    partials_.reserve(count() * plan.slices);
  }

  int64_t count() const { return ceil_div(leaves_, run_); }
  int64_t first_leaf(int64_t part) const { return part * run_; }
  int64_t leaves_in(int64_t part) const { return lesser(run_, leaves_ - first_leaf(part)); }
  State* partials(int64_t part, int64_t slice) const {
    return partials_.data() + part * fold_.plan().slices + slice;
  }

  void merge() const {
    if (count() == 1) return;
    const SlicePlan& plan = fold_.plan();
    parallel_for(plan.slices, grain_for(count(), 4096), [&](int64_t begin, int64_t end) {
      for (int64_t slice = begin; slice < end; ++slice) {
        State total;
        auto part = [&](int64_t number, State* state) { *state = *partials(number, slice); };
        fold_tree<Fold, 1>(0, count(), 1, &total, part);
        fold_.finish(total, plan.locate(slice));
      }
    });
  }

 private:
  const Fold& fold_;
  int64_t leaves_;
  int64_t run_;
  Buffer<State> partials_;
};

inline int leaf_length(const SlicePlan& plan, int64_t leaf) {
  return static_cast<int>(lesser<int64_t>(plan.length - leaf * kLeafLength, kLeafLength));
}

template <class Source, class Element>
const Element* gather_strided(const Source& source, const Element* slice, int64_t start, int count,
                              Element* spare) {
  const int64_t stride = source.plan.stride;
  const int64_t run = source.positions.batch[0].size;
  for (int done = 0; done < count;) {
    const Element* from = slice + source.offset_of(start + done);
    const int size = static_cast<int>(lesser<int64_t>(count - done, run - (start + done) % run));
    if (stride == 1 && size == count) return from;
    for (int i = 0; i < size; ++i) spare[done + i] = from[i * stride];
    done += size;
  }
  return spare;
}

// A leaf's elements at unit stride: where they lie if possible, else in `spare`.
template <class Fold, class Element = typename Fold::Element>
THOPS_INLINE const Element* gather_leaf(const Fold& fold, SliceOffsets at, int64_t start, int count,
                                        Element* spare) {
  const auto& source = fold.source;
  if constexpr (Fold::kIsStrided) {
    const Element* slice = source.data + at.input;
    if (source.plan.stride == 1 && source.has_one_stride()) return slice + start;
    return gather_strided(source, slice, start, count, spare);
  } else {
    for (int i = 0; i < count; ++i) spare[i] = source.element(at, start + i);
    return spare;
  }
}

template <class Fold>
void fold_rows(const Fold& fold) {
  using State = typename Fold::State;
  const SlicePlan& plan = fold.plan();
  const FoldParts<Fold> parts(fold, plan.slices);
  const bool is_split = parts.count() > 1;
  // A slice costs about as much again as a few vectors of it.
  const int64_t grain = grain_for(plan.length / parts.count() + 64, kFoldElementsPerThread);
  parallel_for(parts.count() * plan.slices, grain, [&](int64_t begin, int64_t end) {
    SliceOffsets at;
    AnchorOf<typename Fold::Value> anchor;
    auto leaf = [&](int64_t number, State * state) __attribute__((noinline)) {
      typename Fold::Element spare[kLeafLength];
      const int64_t start = number * kLeafLength;
      const int count = leaf_length(plan, number);
      *state = RowLeaf<Fold>::state(fold, gather_leaf(fold, at, start, count, spare), count, start,
                                    anchor);
    };
    // The slices of a part are neighbours in this order, and share cache lines if interleaved.
    for (int64_t item = begin; item < end;) {
      const int64_t part = item / plan.slices;
      const int64_t leaves = parts.leaves_in(part);
      int64_t slice = item % plan.slices;
      for (SliceCursor cursor(plan, slice); slice < plan.slices && item < end; ++slice, ++item) {
        at = cursor.next();
        anchor = fold.anchor(at);
        State state;
        leaves == 1 ? leaf(parts.first_leaf(part), &state)
                    : fold_tree<Fold, 1>(parts.first_leaf(part), leaves, 1, &state, leaf);
        is_split ? void(*parts.partials(part, slice) = state) : fold.finish(state, at);
      }
    }
  });
  parts.merge();
}

// By value: the compiler then knows that the results do not overwrite the fold, and vectorises.
template <class Fold>
void finish_columns(const Fold fold, const typename Fold::State* states, int columns,
                    SliceOffsets at) {  // NOLINT(performance-unnecessary-value-param)
  const int64_t stride = fold.plan().batch[0].output_stride;
  for (int i = 0; i < columns; ++i) fold.finish(states[i], {at.input + i, at.output + i * stride});
}

template <class Fold>
void fold_columns(const Fold& fold) {
  constexpr int kWidth = kLanes<typename Fold::Value>;
  const SlicePlan& plan = fold.plan();
  // Tiles split each run of adjacent slices evenly, at whole vectors.
  const int64_t run = plan.batch[0].size;
  const int64_t runs = plan.slices / run;
  const int64_t vectors = run / kWidth;
  int64_t tiles_per_run = ceil_div(ceil_div(run, kWidth), kMaxColumns<Fold> / kWidth);
  const int64_t threads =
      lesser<int64_t>(available_threads(), plan.slices * plan.length / kFoldElementsPerThread);
  if (fold.leaves() < threads) {
    tiles_per_run = greater(tiles_per_run, lesser(ceil_div(threads, runs), vectors));
  }
  const auto tile_start = [&](int64_t tile) {
    // Rounding up makes the last tile the narrowest, with room for the columns past whole vectors.
    return tile == tiles_per_run ? run : ceil_div(tile * vectors, tiles_per_run) * kWidth;
  };

  const int64_t tiles = runs * tiles_per_run;
  const FoldParts<Fold> parts(fold, tiles);
  const int64_t grain =
      grain_for(plan.length / parts.count() * (run / tiles_per_run) + 1, kFoldElementsPerThread);
  parallel_for(parts.count() * tiles, grain, [&](int64_t begin, int64_t end) {
    for (int64_t item = begin; item < end; ++item) {
      const int64_t part = item / tiles;
      const int64_t tile = item % tiles % tiles_per_run;
      const int64_t slice = item % tiles / tiles_per_run * run + tile_start(tile);
      const int columns = static_cast<int>(tile_start(tile + 1) - tile_start(tile));
      const SliceOffsets at = plan.locate(slice);
      ColumnLeaf<Fold> folder(fold, at, columns);
      auto leaf = [&](int64_t number, typename Fold::State * states) __attribute__((noinline)) {
        folder.states(number * kLeafLength, leaf_length(plan, number), states);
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

template <class Fold>
void run_fold(const Fold& fold) {
  const SlicePlan& plan = fold.plan();
  route({
      {.name = "cpu/fold/columns",
       .fits = Fold::kIsStrided && plan.batch[0].input_stride == 1 &&
               plan.batch[0].size >= kLanes<typename Fold::Value>,
       .run =
           [&] {
             if constexpr (Fold::kIsStrided) fold_columns(fold);
           }},
      {.name = "cpu/fold/rows", .run = [&] { fold_rows(fold); }},
  });
}

}  // namespace thops::cpu::THOPS_ISA
