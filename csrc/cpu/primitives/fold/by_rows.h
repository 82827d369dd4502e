#pragma once

#include "cpu/primitives/fold/parts.h"
#include "cpu/primitives/fold/row_leaf.h"
#include "cpu/primitives/slices/slice_cursor.h"

// Folds one slice after another, with the vector lanes along it. It takes any source.
namespace thops::cpu::THOPS_ISA {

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
  constexpr int kLength = kRowLeafLength<Fold>;
  const FoldParts<Fold> parts(fold, plan.slices, leaves_of(plan.length, kLength));
  const bool is_split = parts.count() > 1;
  // A slice costs about as much again as a few vectors of it.
  const int64_t grain = grain_for(plan.length / parts.count() + 64, kFoldElementsPerThread);
  parallel_for(parts.count() * plan.slices, grain, [&](int64_t begin, int64_t end) {
    SliceOffsets at;
    AnchorOf<typename Fold::Value> anchor;
    auto leaf = [&](int64_t number, State * state) __attribute__((noinline)) {
      typename Fold::Element spare[kLength];
      const int64_t start = number * kLength;
      const int count = static_cast<int>(lesser<int64_t>(plan.length - start, kLength));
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

}  // namespace thops::cpu::THOPS_ISA
