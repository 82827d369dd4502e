#pragma once

#include "cpu/primitives/fold/row_leaf.h"

namespace thops::cpu::THOPS_ISA {

// Runs of a row long enough for the hardware prefetchers. A fold that reads its leaf twice takes
// shorter ones, to find them in L2 the second time.
template <class Fold>
inline constexpr int kMaxColumns = (Fold::kUsesPeak ? 2048 : 8192) / sizeof(typename Fold::Value);

// Folds the same leaf of adjacent slices, the columns of a matrix, one in each vector lane.
template <class Fold>
class ColumnLeaf {
  using Element = typename Fold::Element;
  using Value = typename Fold::Value;
  using V = Vector<Value>;
  using Sums = Terms<V, Fold::kTerms>;
  static constexpr int kWidth = kLanes<Value>;
  static constexpr int kMaxVectors = kMaxColumns<Fold> / kWidth;

 public:
  // There are at least as many `columns` as lanes. `at` is the first's.
  ColumnLeaf(const Fold& fold, SliceOffsets at, int columns)
      : fold_(fold),
        first_(fold.source.data + at.input),
        columns_(columns),
        vectors_(static_cast<int>(ceil_div(columns, kWidth))) {
    if constexpr (Fold::kUsesAnchor) {
      const int64_t output_stride = fold.plan().batch[0].output_stride;
      for (int column = 0; column < columns; ++column) {
        const auto anchor = fold.anchor({at.input + column, at.output + column * output_stride});
        scales_[column] = anchor.scale;
        centers_[column] = anchor.center;
      }
    }
  }

  void states(int64_t start, int count, typename Fold::State* results) {
    count_ = count;
    for (int row = 0; row < count; ++row) rows_[row] = first_ + fold_.source.offset_of(start + row);
    if constexpr (Fold::kUsesPeak) find_peaks();
    Sums sums[kMaxVectors];
    add_rows<false>(0, 1, sums, nullptr);

    alignas(64) Value parts[Fold::kTerms][kMaxColumns<Fold>];
    for (int v = 0; v < vectors_; ++v) {
      for (int i = 0; i < Fold::kTerms; ++i) store(parts[i] + column_of(v), sums[v].part[i]);
    }
    for (int column = 0; column < columns_; ++column) {
      Terms<Value, Fold::kTerms> total;
      for (int i = 0; i < Fold::kTerms; ++i) total.part[i] = parts[i][column];
      results[column] = Fold::state(total, Fold::kUsesPeak ? peaks_[column] : Value{}, start);
    }
    if constexpr (Fold::kMayOverflow) {
      decltype(V{} != 0) is_lost{};
      for (int v = 0; v < vectors_; ++v) is_lost |= sums[v].part[0] * 0 != 0;
      if (any_lane(is_lost)) add_overflowed_again(parts[0], results);
    }
  }

 private:
  static constexpr int kRowsPerPass = 4;  // measured: 8 and 16 streams at once are no faster

  // The last vector overlaps the one before instead of running past the end.
  THOPS_INLINE int column_of(int vector) const {
    return lesser(vector * kWidth, columns_ - kWidth);
  }

  THOPS_INLINE V prepared(const Element* row, int column) const {
    AnchorOf<V> anchor{};
    if constexpr (Fold::kUsesAnchor) anchor = {load(scales_ + column), load(centers_ + column)};
    return fold_.prepare(load_widened<Value>(row + column), anchor);
  }

  __attribute__((noinline)) void add_overflowed_again(const Value* totals,
                                                      typename Fold::State* results) const {
    Sums sums[kMaxVectors];
    add_rows<true>(0, 1, sums, nullptr);
    alignas(64) Value shrunk[kMaxColumns<Fold>];
    for (int v = 0; v < vectors_; ++v) store(shrunk + column_of(v), sums[v].part[0]);
    for (int column = 0; column < columns_; ++column) {
      if (!std::isfinite(totals[column]))
        results[column] = Fold::state_after_overflow(shrunk[column]);
    }
  }

  void find_peaks() {
    for (int v = 0; v < vectors_; ++v) store(peaks_ + column_of(v), broadcast(Fold::kPadding));
    for (int base = 0; base < count_; base += kRowsPerPass) {
      const int end = lesser(base + kRowsPerPass, count_);
      for (int v = 0; v < vectors_; ++v) {
        const int column = column_of(v);
        V peak = load(peaks_ + column);
        for (int row = base; row < end; ++row) peak = greater(peak, prepared(rows_[row], column));
        store(peaks_ + column, peak);
      }
    }
  }

  // Adds rows first, first + step, ... Folding in halves adds the even ones of these to the odd
  // ones last, so this recursion gives its order while it reads whole rows.
  // Sets `sums` to that plus `earlier`, if given, which may be the same array.
  template <bool Shrinks>
  void add_rows(int first, int step, Sums* sums, const Sums* earlier) const {
    if (first + kRowsPerPass * step < count_) {
      Sums spare[kMaxVectors];
      Sums* own = earlier == nullptr ? sums : spare;
      add_rows<Shrinks>(first, 2 * step, own, nullptr);
      add_rows<Shrinks>(first + step, 2 * step, own, own);
      for (int v = 0; earlier != nullptr && v < vectors_; ++v)
        sums[v] = Fold::add(earlier[v], own[v]);
      return;
    }
    const Element* rows[kRowsPerPass];
    for (int i = 0; i < kRowsPerPass; ++i)
      rows[i] = first + i * step < count_ ? rows_[first + i * step] : nullptr;
    const int vectors = vectors_;
    for (int v = 0; v < vectors; ++v) {
      const int column = column_of(v);
      const V peak = Fold::kUsesPeak ? load(peaks_ + column) : V{};
      const Sums sum = add_in_halves<Fold, kRowsPerPass>([&](int i) THOPS_INLINE_LAMBDA {
        if (rows[i] == nullptr)
          return Fold::term(broadcast(Fold::kPadding), peak, broadcast<Value>(kLeafLength));
        return Fold::term(shrunk_if<Fold, Shrinks>(prepared(rows[i], column)), peak,
                          broadcast<Value>(first + i * step));
      });
      sums[v] = earlier == nullptr ? sum : Fold::add(earlier[v], sum);
    }
  }

  const Fold& fold_;
  const Element* first_;
  int columns_;
  int vectors_;
  int count_ = 0;
  const Element* rows_[kLeafLength];
  alignas(64) Value peaks_[kMaxColumns<Fold>];
  alignas(64) Value scales_[kMaxColumns<Fold>];
  alignas(64) Value centers_[kMaxColumns<Fold>];
};

}  // namespace thops::cpu::THOPS_ISA
