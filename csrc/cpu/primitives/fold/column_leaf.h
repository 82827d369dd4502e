#pragma once

#include <algorithm>

#include "cpu/primitives/fold/row_leaf.h"

namespace thops::cpu::THOPS_ISA {

// Runs of a row long enough for the hardware prefetchers.
template <class Fold>
inline constexpr int kMaxColumns = Fold::kPicksPeak
                                       ? 1024
                                       : lesser<int>(8192 / sizeof(typename Fold::Value), 2048);

// A fold that depends on the order of its additions must keep to leaves of kLeafLength.
template <class Fold>
inline constexpr bool kHasFixedLeaves =
    !Fold::kPicksPeak && !std::is_integral_v<typename Fold::Value>;

// Folds the same leaf of adjacent slices, the columns of a matrix, one in each vector lane.
//
// A matrix too narrow for that is seen as a wider one, with `stacked` of its rows in each: a power
// of two. Folding that in halves, and then its own columns, gives the same order of additions.
template <class Fold>
class ColumnLeaf {
  using Element = typename Fold::Element;
  using Value = typename Fold::Value;
  using State = typename Fold::State;
  using V = Vector<Value>;
  using Sums = Terms<V, Fold::kTerms>;
  static constexpr int kWidth = kLanes<Value>;
  static constexpr int kRoom = kMaxColumns<Fold> + kWidth;

 public:
  // The wider matrix has at least as many columns as lanes. `at` is the first slice's.
  ColumnLeaf(const Fold& fold, SliceOffsets at, int slices, int stacked)
      : fold_(fold),
        first_(fold.source.data + at.input),
        slices_(slices),
        stacked_(stacked),
        columns_(slices * stacked),
        vectors_(static_cast<int>(ceil_div(columns_, kWidth))) {
    if (Fold::kCentersOnFirst && stacked == 1 && fold.plan().length > 0) {
      for (int v = 0; v < vectors_; ++v)
        store(centers_ + column_of(v), load_widened<Value>(first_ + column_of(v)));
    } else if constexpr (Fold::kUsesAnchor) {
      const int64_t output_stride = fold.plan().batch[0].output_stride;
      for (int slice = 0; slice < slices; ++slice) {
        const auto anchor = fold.anchor({at.input + slice, at.output + slice * output_stride});
        scales_[slice] = anchor.scale;
        centers_[slice] = anchor.center;
      }
      for (int column = slices; column < columns_; ++column) {
        scales_[column] = scales_[column - slices];
        centers_[column] = centers_[column - slices];
      }
    }
  }

  static int64_t length(int stacked) { return kLeafLength * (kHasFixedLeaves<Fold> ? 1 : stacked); }

  // The states of positions [start, start + count) of the slices.
  void states(int64_t start, int count, State* results) {
    find_rows(start, count);
    if constexpr (Fold::kPicksPeak) {
      pick_peaks();
    } else {
      add_rows<false>();
    }
    if (stacked_ > 1 && !kHasFixedLeaves<Fold>) return merge_stacked(start, results);
    add_stacked();
    for (int slice = 0; slice < slices_; ++slice) results[slice] = state_of(slice, start);
    if constexpr (Fold::kMayOverflow) {
      int lost = 0;
      for (int slice = 0; slice < slices_; ++slice) lost += totals_[0][slice] * 0 != 0;
      if (lost > 0) add_overflowed_again(results);
    }
  }

 private:
  static constexpr int kRowsPerPass = 8;
  // With few rows, each is prefetched along its own length.
  static constexpr int kBytesAlongRow = 1024;

  // The last vector overlaps the one before instead of running past the end.
  THOPS_INLINE int column_of(int vector) const {
    return lesser(vector * kWidth, columns_ - kWidth);
  }

  THOPS_INLINE V prepared(const Fold& fold, const Element* row, int column) const {
    AnchorOf<V> anchor{};
    if constexpr (Fold::kUsesAnchor) anchor.center = load(centers_ + column);
    if constexpr (Fold::kUsesAnchor && !Fold::kCentersOnFirst)
      anchor.scale = load(scales_ + column);
    return fold.prepare(load_widened<Value>(row + column), anchor);
  }

  THOPS_INLINE Sums totals_at(int column) const {
    Sums sums;
    for (int i = 0; i < Fold::kTerms; ++i) sums.part[i] = load(totals_[i] + column);
    return sums;
  }

  THOPS_INLINE void set_totals(int column, Sums sums) {
    for (int i = 0; i < Fold::kTerms; ++i) store(totals_[i] + column, sums.part[i]);
  }

  THOPS_INLINE State state_of(int column, int64_t start) const {
    Terms<Value, Fold::kTerms> total;
    for (int i = 0; i < Fold::kTerms; ++i) total.part[i] = totals_[i][column];
    return Fold::state(total, Fold::kPicksPeak ? peaks_[column] : Value{}, start);
  }

  void find_rows(int64_t start, int count) {
    const auto& source = fold_.source;
    whole_rows_ = stacked_ == 1 ? count : count >> std::countr_zero<unsigned>(stacked_);
    const int64_t step = source.plan.stride * stacked_;
    if (source.has_one_stride()) {
      const Element* first = first_ + start * source.plan.stride;
      for (int row = 0; row < whole_rows_; ++row) rows_[row] = first + row * step;
    } else {
      for (int row = 0; row < count; ++row) rows_[row] = first_ + source.offset_of(start + row);
    }
    row_bytes_ = step * sizeof(Element);
    is_dense_ = step == columns_ && source.has_one_stride();

    // A row that the leaf fills only in part is kept prepared, with padding after its end.
    const int rest = (count - whole_rows_ * stacked_) * slices_;
    has_partial_row_ = rest > 0;
    if (!has_partial_row_) return;
    Element copy[kRoom];
    std::copy_n(first_ + start * source.plan.stride + whole_rows_ * step, rest, copy);
    std::fill(copy + rest, copy + columns_, Element{});
    for (int v = 0; v < vectors_; ++v) {
      const int column = column_of(v);
      store(partial_row_ + column,
            lane_numbers<Value>() < Value(std::clamp(rest - column, 0, kWidth))
                ? prepared(fold_, copy, column)
                : broadcast(Fold::kPadding));
    }
  }

  // How far to prefetch while the rows are read from first to last.
  int64_t bytes_ahead() const {
    if (is_dense_) return greater<int64_t>(kPrefetchBytes, kRowsPerPass * row_bytes_);
    return whole_rows_ <= 2 * kRowsPerPass ? kBytesAlongRow : kRowsPerPass * row_bytes_;
  }

  // The same where passes jump about, and the next starts `rows` after this one.
  int64_t bytes_ahead_of_pass(int passes, int rows) const {
    constexpr int64_t kLargestLeafAhead = 128 << 10;
    const int64_t leaf_bytes = whole_rows_ * row_bytes_;
    if (is_dense_ && leaf_bytes <= kLargestLeafAhead)
      return greater<int64_t>(leaf_bytes, kPrefetchBytes);
    return passes <= 2 ? kBytesAlongRow : rows * row_bytes_;
  }

  // Counts up with the bits in reverse order, below a power of two.
  static int next_in_reversed_order(int number, int limit) {
    for (int bit = limit / 2; bit > 0; bit /= 2) {
      number ^= bit;
      if ((number & bit) != 0) break;
    }
    return number;
  }

  // Calls visit(column, first_row, end_row) for each vector of columns of a few rows at a time.
  template <class Visit>
  THOPS_INLINE void for_each_block(Visit visit) const {
    const int rows = whole_rows_;
    const int vectors = vectors_;
    for (int first = 0; first < rows; first += kRowsPerPass) {
      for (int v = 0; v < vectors; ++v)
        visit(column_of(v), first, lesser(first + kRowsPerPass, rows));
    }
  }

  // The only term is the row of the first peak.
  void pick_peaks() {
    const Fold fold = fold_;
    const int64_t ahead = bytes_ahead();
    for (int v = 0; v < vectors_; ++v) {
      store(peaks_ + column_of(v), broadcast(Fold::kPadding));
      set_totals(column_of(v), {});
    }
    const auto consider = [&](int column, int first, int end, auto key_at) THOPS_INLINE_LAMBDA {
      V peak = load(peaks_ + column);
      V place = load(totals_[0] + column);
      V number = broadcast<Value>(first);
      for (int row = first; row < end; ++row, number += 1) {
        const V key = key_at(row);
        place = key > peak ? number : place;
        peak = greater(peak, key);
      }
      store(peaks_ + column, peak);
      store(totals_[0] + column, place);
    };
    for_each_block([&](int column, int first, int end) THOPS_INLINE_LAMBDA {
      consider(column, first, end, [&](int row) THOPS_INLINE_LAMBDA {
        prefetch(rows_[row] + column, ahead);
        return prepared(fold, rows_[row], column);
      });
    });
    for (int v = 0; has_partial_row_ && v < vectors_; ++v) {
      consider(column_of(v), whole_rows_, whole_rows_ + 1,
               [&](int) THOPS_INLINE_LAMBDA { return load(partial_row_ + column_of(v)); });
    }
  }

  // Folding in halves first joins rows that lie half a leaf apart. So each pass takes eight that
  // are evenly spread, and the passes, in bit-reversed order, are added as a tree of neighbours.
  template <bool Shrinks>
  void add_rows() {
    const Fold fold = fold_;
    const int rows = whole_rows_ + has_partial_row_;
    const int passes = greater<int>(std::bit_ceil<unsigned>(rows) / kRowsPerPass, 1);
    const int vectors = vectors_;
    Sums subtrees[ceil_log2(kLeafLength / kRowsPerPass)][kRoom / kWidth];
    for (int pass = 0, first = 0; pass < passes; ++pass) {
      const int next = next_in_reversed_order(first, passes);
      const int64_t ahead = bytes_ahead_of_pass(passes, (next == 0 ? rows : next) - first);
      const Element* sources[kRowsPerPass];
      int whole = 0;
      unroll<kRowsPerPass>([&](auto i) THOPS_INLINE_LAMBDA {
        const bool is_whole = first + i * passes < whole_rows_;
        sources[i] = is_whole ? rows_[first + i * passes] : nullptr;
        whole += is_whole;
      });
      const int partial = has_partial_row_ && first + whole * passes == whole_rows_ ? whole : -1;
      const int level = std::countr_one<unsigned>(pass);
      for (int v = 0; v < vectors; ++v) {
        const int column = column_of(v);
        const auto term = [&](int i) THOPS_INLINE_LAMBDA {
          V x = broadcast(Fold::kPadding);
          if (i < whole) {
            prefetch(sources[i] + column, ahead);
            x = prepared(fold, sources[i], column);
          } else if (i == partial) {
            x = load(partial_row_ + column);
          }
          return Fold::term(shrunk_if<Fold, Shrinks>(x), V{}, V{});
        };
        // The sum of a few stacked tensors is common, and would be mostly padding.
        Sums sum = rows <= 4 && !Shrinks ? add_in_halves<Fold, 4>(term)
                                         : add_in_halves<Fold, kRowsPerPass>(term);
        for (int lower = 0; lower < level; ++lower) sum = Fold::add(subtrees[lower][v], sum);
        pass + 1 == passes ? set_totals(column, sum) : void(subtrees[level][v] = sum);
      }
      first = next;
    }
  }

  // Lanes past the half that is kept add stale values, which nothing reads afterwards.
  void add_stacked() {
    if (stacked_ == 1) return;
    set_totals(columns_, {});
    for (int half = columns_ / 2; half >= slices_; half /= 2) {
      for (int column = 0; column < half; column += kWidth)
        set_totals(column, Fold::add(totals_at(column), totals_at(half + column)));
    }
  }

  void merge_stacked(int64_t start, State* results) const {
    for (int slice = 0; slice < slices_; ++slice) {
      const auto stacked_state = [&](int i) THOPS_INLINE_LAMBDA {
        const int column = i * slices_ + slice;
        if constexpr (Fold::kPicksPeak)
          return Fold::state({}, peaks_[column],
                             start + int64_t{totals_[0][column]} * stacked_ + i);
        return state_of(column, start);
      };
      State state = stacked_state(0);
      for (int i = 1; i < stacked_; ++i) state = Fold::merge(state, stacked_state(i));
      results[slice] = state;
    }
  }

  __attribute__((noinline)) void add_overflowed_again(State* results) {
    Value first_try[kMaxColumns<Fold>];
    std::copy_n(totals_[0], slices_, first_try);
    add_rows<true>();
    add_stacked();
    for (int slice = 0; slice < slices_; ++slice) {
      if (!std::isfinite(first_try[slice]))
        results[slice] = Fold::state_after_overflow(totals_[0][slice]);
    }
  }

  const Fold& fold_;
  const Element* first_;
  int slices_;
  int stacked_;
  int columns_;
  int vectors_;
  int whole_rows_ = 0;
  bool has_partial_row_ = false;
  bool is_dense_ = false;
  int64_t row_bytes_ = 0;
  const Element* rows_[kLeafLength];
  alignas(64) Value totals_[Fold::kTerms][kRoom];
  alignas(64) Value peaks_[kRoom];
  alignas(64) Value partial_row_[kRoom];
  alignas(64) Value scales_[kRoom];
  alignas(64) Value centers_[kRoom];
};

}  // namespace thops::cpu::THOPS_ISA
