#pragma once

#include <cstdint>

#include "core/base/arithmetic.h"
#include "core/strides/slice_plan.h"

// Folds combine a slice's elements in an order fixed by their positions alone. Users rely on the
// resulting bits, so that order is part of the API:
//
// 1. The slice is cut into leaves of kLeafLength elements; the last is padded with zeros.
// 2. A leaf is folded in halves: element i + 256 is added to element i, then i + 128 to i, and so
//    on. Vector lanes, GPU threads and rows of a matrix can all do this with plain loads.
// 3. Leaf sums are added as a binary tree of neighbours: 0 + 1, 2 + 3, then those pairs, and so on,
//    in float64. Any aligned run of 2^k leaves is a subtree, so the work splits any way.
// 4. Only a sum that overflowed on the way is added again, in the same order, from elements that
//    are scaled down by a power of two.
namespace thops {

inline constexpr int kLeafLength = 512;

// An empty slice has one, all padding.
THOPS_INLINE constexpr int64_t leaves_of(int64_t length, int64_t leaf_length = kLeafLength) {
  return greater<int64_t>(ceil_div(length, leaf_length), 1);
}

// The terms of a fold, as an aggregate that engines can take apart lane by lane.
template <class V, int N>
struct Terms {
  V part[N];
};

// What a variance subtracts from a slice's elements, after multiplying them by `scale`.
template <class V>
struct AnchorOf {
  V scale;
  V center;
};

// Adds terms(First), terms(First + Step), ... below Count, in halves. The padding up to a power of
// two is left out.
template <class Fold, int Count, int First = 0, int Step = 1, class TermAt>
THOPS_INLINE auto add_in_halves(TermAt terms) {
  if constexpr (First + Step >= Count) {
    return terms(First);
  } else {
    return Fold::add(add_in_halves<Fold, Count, First, 2 * Step>(terms),
                     add_in_halves<Fold, Count, First + Step, 2 * Step>(terms));
  }
}

// A prepared value, for the first attempt at a leaf or for the second.
template <class Fold, bool Shrinks, class V>
THOPS_INLINE V shrunk_if(V value) {
  if constexpr (Shrinks) return value * Fold::kShrink;
  return value;
}

// What the engines of both devices run. They keep the order, and leave the rest to three parts:
//
// - The source has an `Element` type, the `plan` of its slices, and element(at, position). It may
//   read memory, as StridedSource does, or gather or compute its elements.
// - The rule says how elements combine. rules.h has those.
// - The sink takes each slice's result with put(source, at, result). sinks.h has some.
template <class Source, class Rule, class Sink>
struct FoldOf : Rule {
  using Element = typename Source::Element;

  // Engines have faster paths for elements that lie in memory.
  static constexpr bool kIsStrided = requires(Source source) { source.has_one_stride(); };

  Source source;
  Sink sink;

  THOPS_INLINE FoldOf(const Source& source, const Rule& rule, const Sink& sink)
      : Rule(rule), source(source), sink(sink) {}

  THOPS_INLINE const SlicePlan& plan() const { return source.plan; }
  THOPS_INLINE int64_t leaves() const { return leaves_of(source.plan.length); }

  THOPS_INLINE AnchorOf<typename Rule::Value> anchor(SliceOffsets at) const {
    if constexpr (Rule::kUsesAnchor) {
      return Rule::anchor_of(source, at);
    } else {
      return {};
    }
  }

  THOPS_INLINE void finish(typename Rule::State state, SliceOffsets at) const {
    Rule::conclude(state, source.plan.length, anchor(at),
                   [&](auto result) { sink.put(source, at, result); });
  }
};

}  // namespace thops
