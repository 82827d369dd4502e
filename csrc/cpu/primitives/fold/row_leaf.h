#pragma once

#include <bit>
#include <cmath>

#include "core/primitives/fold/order.h"
#include "cpu/primitives/widen.h"

// Folds one leaf of one slice, with the vector lanes along the slice.
namespace thops::cpu::THOPS_ISA {

// Folds the lanes in halves; `combine(x, swap)` merges x with swap(x).
template <int Lanes, int Distance = Lanes / 2, class T, class Combine>
THOPS_INLINE T fold_lanes(T value, Combine combine) {
  value =
      combine(value, [](auto vector) THOPS_INLINE_LAMBDA { return swap_lanes<Distance>(vector); });
  if constexpr (Distance == 1) {
    return value;
  } else {
    return fold_lanes<Lanes, Distance / 2>(value, combine);
  }
}

template <class Fold>
inline constexpr int kRowLeafLength = kLeafLength;

// A rule may ask for a length of its own.
template <class Fold>
requires(Fold::kRowLeafBytes >
         0) inline constexpr int kRowLeafLength<Fold> = Fold::kRowLeafBytes /
                                                        sizeof(typename Fold::Value);

template <class Fold>
class RowLeaf {
  using Element = typename Fold::Element;
  using Value = typename Fold::Value;
  using V = Vector<Value>;
  using Sums = Terms<V, Fold::kTerms>;
  static constexpr int kWidth = kLanes<Value>;
  static constexpr int kMaxVectors = kRowLeafLength<Fold> / kWidth;

 public:
  // `elements` are the leaf's `count`, at unit stride; it starts at position `start` of its slice.
  THOPS_INLINE static typename Fold::State state(const Fold& fold, const Element* elements,
                                                 int count, int64_t start, AnchorOf<Value> anchor) {
    const auto [sums, peak] = add_leaf<false>(fold, elements, count, anchor);
    if constexpr (Fold::kMayOverflow) {
      if (!std::isfinite(sums.part[0])) [[unlikely]]
        return state_after_overflow(fold, elements, count);
    }
    return Fold::state(sums, peak, start);
  }

  __attribute__((noinline)) static typename Fold::State state_after_overflow(
      const Fold& fold, const Element* elements, int count) {
    return Fold::state_after_overflow(add_leaf<true>(fold, elements, count, {}).sums.part[0]);
  }

  template <class Sum>
  struct Leaf {
    Terms<Sum, Fold::kTerms> sums;
    Value peak;
  };

  // All of a leaf's additions but those between lanes. A part of a vector is slow to load without
  // AVX-512, so a caller says if it `may_read_past` the leaf.
  template <bool Shrinks>
  THOPS_INLINE static Leaf<V> add_lanes(const Fold& fold, const Element* elements, int count,
                                        AnchorOf<Value> anchor, bool may_read_past = false) {
    const AnchorOf<V> anchors{broadcast(anchor.scale), broadcast(anchor.center)};
    const V padding = broadcast(Fold::kPadding);
    V positions = lane_numbers<Value>();

    const int whole = count / kWidth;
    const int vectors = static_cast<int>(ceil_div(count, kWidth));
    V tail = padding;
    if (whole < vectors) {
      const int rest = count % kWidth;
      prefetch_ahead(elements + whole * kWidth);
      const V last = may_read_past ? load_widened<Value>(elements + whole * kWidth)
                                   : load_widened<Value>(elements + whole * kWidth, rest);
      tail =
          positions < Value(rest) ? shrunk_if<Fold, Shrinks>(fold.prepare(last, anchors)) : padding;
    }
    const auto prepared = [&](int i) THOPS_INLINE_LAMBDA {
      // A leaf is read out of order, which some processors' own prefetchers do not follow.
      prefetch_ahead(elements + i * kWidth);
      return shrunk_if<Fold, Shrinks>(
          fold.prepare(load_widened<Value>(elements + i * kWidth), anchors));
    };

    V peak = padding;
    Sums sums;
    if constexpr (Fold::kPicksPeak) {
      V kept[kMaxVectors];
      peak = tail;
      // Two at a time, as each maximum waits for the one before.
      if (whole % 2 == 1) peak = greater(peak, kept[0] = prepared(0));
      for (int i = whole % 2; i < whole; i += 2)
        peak = greater(peak, greater(kept[i] = prepared(i), kept[i + 1] = prepared(i + 1)));
      peak = fold_lanes<kWidth>(
          peak, [](V x, auto swap) THOPS_INLINE_LAMBDA { return greater(x, swap(x)); });
      sums = Fold::term(tail, peak, positions + Value(whole * kWidth));
      for (int i = 0; i < whole; ++i, positions += kWidth)
        sums = Fold::add(sums, Fold::term(kept[i], peak, positions));
    } else if (whole >= 8 && std::has_single_bit(static_cast<unsigned>(count))) {
      sums = add_vectors(
          whole, [&](int i) THOPS_INLINE_LAMBDA { return Fold::term(prepared(i), V{}, V{}); });
    } else {
      sums = add_vectors(vectors, [&](int i) THOPS_INLINE_LAMBDA {
        return Fold::term(i < whole ? prepared(i) : i == whole ? tail : padding, V{}, V{});
      });
    }
    return {sums, peak[0]};
  }

  // The additions between lanes.
  THOPS_INLINE static Terms<Value, Fold::kTerms> add_across(Sums lanes) {
    const Sums sums = fold_lanes<kWidth>(lanes, [](Sums x, auto swap) THOPS_INLINE_LAMBDA {
      Sums other;
      for (int i = 0; i < Fold::kTerms; ++i) other.part[i] = swap(x.part[i]);
      return Fold::add(x, other);
    });
    Terms<Value, Fold::kTerms> total;
    for (int i = 0; i < Fold::kTerms; ++i) total.part[i] = sums.part[i][0];
    return total;
  }

  // `terms` must give padding from `count` up to the next power of two, 8 at least.
  template <class TermAt>
  THOPS_INLINE static Sums add_vectors(int count, TermAt terms) {
    if (count <= 2) return add_in_halves<Fold, 2>(terms);
    // Three levels of halving per pass over memory
    const int groups =
        static_cast<int>(std::bit_ceil(static_cast<unsigned>(greater(count, 8)))) / 8;
    Sums partial[kMaxVectors / 8];
    int group = 0;
    do {
      partial[group] = add_in_halves<Fold, 8>(
          [&](int i) THOPS_INLINE_LAMBDA { return terms(group + i * groups); });
    } while (++group < groups);
    for (int half = groups / 2; half > 0; half /= 2) {
      for (int i = 0; i < half; ++i) partial[i] = Fold::add(partial[i], partial[i + half]);
    }
    return partial[0];
  }

 private:
  template <bool Shrinks>
  THOPS_INLINE static Leaf<Value> add_leaf(const Fold& fold, const Element* elements, int count,
                                           AnchorOf<Value> anchor) {
    const auto [lanes, peak] = add_lanes<Shrinks>(fold, elements, count, anchor);
    return {add_across(lanes), peak};
  }
};

}  // namespace thops::cpu::THOPS_ISA
