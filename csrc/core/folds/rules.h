#pragma once

#include <cmath>
#include <limits>
#include <type_traits>

#include "core/base/exponential.h"
#include "core/base/float_formats.h"
#include "core/folds/problem.h"

// The folds, written once for both devices. `V` is a Value on the GPU and a vector of them on the
// CPU. An engine takes each leaf through these steps:
//
//   prepare(x, anchor)       each element, converted to Value; padding is kPadding instead
//   term(x, peak, position)  each prepared element; `peak` is the largest of them if kUsesPeak
//   add(a, b)                the terms, in the order of core/folds/problem.h
//   state(sum, peak, start)  the leaf's State, which merge(earlier, later) combines with others
//   finish(state, at)        the slice's results
//
// A fold that uses the peak does not depend on the order, and may be cut into smaller leaves.
// If kMayOverflow and a leaf's sum is not finite, the engine adds that leaf again with its prepared
// elements times kShrink, and takes its State from state_after_overflow(shrunk).
namespace thops {

// The terms of a fold, as an aggregate that engines can take apart lane by lane.
template <class V, int N>
struct Terms {
  V part[N];
};

template <class V>
struct AnchorOf {
  V scale;
  V center;
};

// Adds terms(First), terms(First + Step), ... below Count, in halves.
template <class Fold, int Count, int First = 0, int Step = 1, class TermAt>
THOPS_INLINE auto add_in_halves(TermAt terms) {
  if constexpr (Step == Count) {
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

// What most folds share.
template <class ElementType, class ValueType, int TermCount = 1>
struct FoldBase {
  using Element = ElementType;
  using Value = ValueType;
  static constexpr int kTerms = TermCount;
  static constexpr bool kUsesPeak = false;
  static constexpr bool kUsesAnchor = false;
  static constexpr bool kMayOverflow = false;
  static constexpr Value kPadding = 0;

  FoldProblem problem;

  explicit FoldBase(const FoldProblem& problem) : problem(problem) {}

  THOPS_INLINE const Element* data() const {
    return static_cast<const Element*>(problem.input.data);
  }

  THOPS_INLINE AnchorOf<Value> anchor(SliceOffsets) const { return {}; }

  template <class V>
  THOPS_INLINE V prepare(V x, AnchorOf<V>) const {
    return x;
  }

  template <class V>
  THOPS_INLINE static Terms<V, kTerms> add(Terms<V, kTerms> a, Terms<V, kTerms> b) {
    for (int i = 0; i < kTerms; ++i) a.part[i] += b.part[i];
    return a;
  }

  // Corrects a sum of terms that were given positions i in place of first + (i << log_step).
  template <class Sums>
  THOPS_INLINE static Sums place(Sums sums, int, int) {
    return sums;
  }

 protected:
  // In the element's own format, unless the result is to be wider.
  template <class Number>
  THOPS_INLINE void write(SliceOffsets at, Number result) const {
    if (sizeof(Value) == 8 && problem.result_dtype == DType::Float64) {
      static_cast<double*>(problem.values)[at.output] = result;
    } else if (kIsHalfWidthFloat<Element> && problem.result_dtype == DType::Float32) {
      static_cast<float*>(problem.values)[at.output] = static_cast<float>(result);
    } else {
      static_cast<Element*>(problem.values)[at.output] = convert<Element>(result);
    }
  }
};

// Integers are added as unsigned, where overflow wraps.
template <class Element, class Value>
struct Sum : FoldBase<Element, Value> {
  using State = std::conditional_t<std::is_integral_v<Value>, uint64_t, double>;
  using FoldBase<Element, Value>::FoldBase;
  using FoldBase<Element, Value>::problem;
  // Only a leaf can overflow, since the states have the range of a double.
  static constexpr bool kMayOverflow =
      std::is_same_v<Value, float> && !std::is_same_v<Element, Float16>;
  static constexpr float kShrink = 0.5F / kLeafLength;

  template <class V>
  THOPS_INLINE static Terms<V, 1> term(V x, V, V) {
    return {{x}};
  }

  THOPS_INLINE static State state(Terms<Value, 1> sum, Value, int64_t) { return sum.part[0]; }
  THOPS_INLINE static State state_after_overflow(Value shrunk) {
    return static_cast<double>(shrunk) / kShrink;
  }
  THOPS_INLINE static State merge(State a, State b) { return a + b; }

  THOPS_INLINE void finish(State total, SliceOffsets at) const {
    // Engines differ in how much padding they add, which shows only in the sign of a zero.
    total += 0;
    const int64_t length = problem.input.plan.length;
    const bool divides = problem.kind == FoldKind::Mean;
    if constexpr (std::is_same_v<Value, float>) {
      // One leaf's sum is a float, so the cheaper float division rounds to the same result.
      const auto narrow = static_cast<float>(total);
      if (divides && length <= kLeafLength && !std::isinf(narrow)) {
        return this->write(at, narrow / static_cast<float>(length));
      }
      this->write(at, divides ? total / static_cast<double>(length) : total);
    } else {
      if constexpr (std::is_same_v<Value, double>) {
        if (divides) total /= static_cast<double>(length);
      }
      static_cast<State*>(problem.values)[at.output] = total;
    }
  }
};

struct CountOfTrue : Sum<uint8_t, int32_t> {
  using Sum::Sum;

  template <class V>
  THOPS_INLINE V prepare(V byte, AnchorOf<V>) const {
    return lesser<V>(byte, V{} + 1);
  }
};

// No wider type exists, so the tree above the leaves can overflow too. It adds a shrunk copy.
struct SumOfDoubles : Sum<double, double> {
  using State = Terms<double, 2>;
  using Sum::Sum;
  static constexpr bool kMayOverflow = true;
  static constexpr double kShrink = 0x1p-64;

  THOPS_INLINE static State state(Terms<double, 1> sum, double, int64_t) {
    return {{sum.part[0], sum.part[0] * kShrink}};
  }
  THOPS_INLINE static State state_after_overflow(double shrunk) { return {{INFINITY, shrunk}}; }
  THOPS_INLINE static State merge(State a, State b) {
    return {{a.part[0] + b.part[0], a.part[1] + b.part[1]}};
  }

  THOPS_INLINE void finish(State total, SliceOffsets at) const {
    const bool has_overflowed = !std::isfinite(total.part[0]);
    double result = (has_overflowed ? total.part[1] : total.part[0]) + 0;
    if (problem.kind == FoldKind::Mean) result /= static_cast<double>(problem.input.plan.length);
    static_cast<double*>(problem.values)[at.output] = result * (has_overflowed ? 1 / kShrink : 1);
  }
};

// The first pass of a float64 variance: finds each slice's mean, and a power of two that brings its
// elements near 1, so that their squares neither overflow nor vanish.
struct Spread : FoldBase<double, double, 3> {
  using State = Terms<double, 3>;  // the sum, a smaller copy in case it overflows, the largest size
  using FoldBase::FoldBase;
  static constexpr double kShrink = 0x1p-64;

  template <class V>
  THOPS_INLINE static Terms<V, 3> term(V x, V, V) {
    return {{x, x * kShrink, greater(x, -x)}};
  }

  template <class V>
  THOPS_INLINE static Terms<V, 3> add(Terms<V, 3> a, Terms<V, 3> b) {
    return {{a.part[0] + b.part[0], a.part[1] + b.part[1], greater(a.part[2], b.part[2])}};
  }

  THOPS_INLINE static State state(State sums, double, int64_t) { return sums; }
  THOPS_INLINE static State merge(State a, State b) { return add(a, b); }

  THOPS_INLINE void finish(State total, SliceOffsets at) const {
    const uint64_t exponent = bits_as<uint64_t>(total.part[2]) >> 52 & 0x7ff;
    const auto scale =
        bits_as<double>((2046 - lesser<uint64_t>(greater<uint64_t>(exponent, 1), 2045)) << 52);
    const double sum =
        std::isfinite(total.part[0]) ? total.part[0] * scale : total.part[1] * (scale / kShrink);
    problem.anchors[at.output] = {scale, sum / static_cast<double>(problem.input.plan.length)};
  }
};

// Sums of d and d^2 in float64, where d is the distance from a center. Narrower inputs have so many
// spare bits there that their first element serves as the center, and one pass is enough.
template <class Element>
struct Moments : FoldBase<Element, double, 2> {
  using State = Terms<double, 2>;
  using FoldBase<Element, double, 2>::FoldBase;
  using FoldBase<Element, double, 2>::problem;
  static constexpr bool kUsesAnchor = true;
  static constexpr bool kIsScaled = std::is_same_v<Element, double>;

  THOPS_INLINE AnchorOf<double> anchor(SliceOffsets at) const {
    if (kIsScaled) return {problem.anchors[at.output].scale, problem.anchors[at.output].center};
    return {1, problem.input.plan.length == 0 ? 0 : convert<double>(this->data()[at.input])};
  }

  template <class V>
  THOPS_INLINE V prepare(V x, AnchorOf<V> anchor) const {
    return (kIsScaled ? x * anchor.scale : x) - anchor.center;
  }

  template <class V>
  THOPS_INLINE static Terms<V, 2> term(V x, V, V) {
    return {{x, x * x}};
  }

  THOPS_INLINE static State state(State sums, double, int64_t) { return sums; }
  THOPS_INLINE static State merge(State a, State b) { return Moments::add(a, b); }

  THOPS_INLINE void finish(State total, SliceOffsets at) const {
    const auto length = static_cast<double>(problem.input.plan.length);
    const double squares = total.part[1] - total.part[0] * (total.part[0] / length);
    const double variance = (squares < 0 ? 0 : squares) / greater(length - problem.correction, 0.0);
    const double scale = kIsScaled ? problem.anchors[at.output].scale : 1;
    this->write(at, problem.kind == FoldKind::Deviation ? std::sqrt(variance) / scale
                                                        : variance / scale / scale);
  }
};

// The peak's own term of 1 is kept out of the sum, where it would round the small terms away.
template <class Element, class Value>
struct LogSumExp : FoldBase<Element, Value, 2> {
  struct State {
    Value peak;
    Value rest;  // the sum of e^(x - peak), less 1
  };
  using FoldBase<Element, Value, 2>::FoldBase;
  static constexpr bool kUsesPeak = true;
  static constexpr Value kPadding = -std::numeric_limits<Value>::infinity();
  // Smaller terms would be subnormal.
  static constexpr int kCutoff = sizeof(Value) == 4 ? -87 : -708;

  // Subtracting an infinite peak from itself would give NaN.
  template <class V>
  THOPS_INLINE static V finite(V peak) {
    constexpr Value kLargest = std::numeric_limits<Value>::max();
    return lesser(greater(peak, V{} - kLargest), V{} + kLargest);
  }

  template <class V>
  THOPS_INLINE static Terms<V, 2> term(V x, V peak, V) {
    const V gap = x - finite(peak);
    const V is_peak = gap == 0 ? V{} + 1 : V{};
    return {{exp_of_gap<Value, kCutoff>(gap) - is_peak, is_peak}};
  }

  THOPS_INLINE static State state(Terms<Value, 2> sums, Value peak, int64_t) {
    return {finite(peak), sums.part[0] + (sums.part[1] - 1)};
  }

  THOPS_INLINE static State merge(State a, State b) {
    const State high = a.peak < b.peak ? b : a;
    const State low = a.peak < b.peak ? a : b;
    return {high.peak,
            high.rest + (1 + low.rest) * exp_of_gap<Value, kCutoff>(low.peak - high.peak)};
  }

  THOPS_INLINE void finish(State total, SliceOffsets at) const {
    this->write(at, total.peak + std::log1p(total.rest));
  }
};

// The first largest key, where the keys are such that NaN wins for Min too.
template <class Key, class Value = WideKey<Key>>
struct Extremum : FoldBase<Key, Value> {
  struct State {
    Value key;
    int64_t index;
  };
  using FoldBase<Key, Value>::problem;
  static constexpr bool kUsesPeak = true;
  static constexpr Value kPadding = kMinKey<Value>;  // it can tie, but never comes first

  KeyCodec<Value> codec;

  explicit Extremum(const FoldProblem& problem)
      : FoldBase<Key, Value>(problem), codec(problem.input.dtype) {
    if (problem.kind == FoldKind::Min) codec.reverse();
  }

  template <class V>
  THOPS_INLINE V prepare(V bits, AnchorOf<V>) const {
    constexpr int kShift = 8 * (sizeof(Value) - sizeof(Key));
    if constexpr (sizeof(Key) == 1) return (codec.canonical(bits) << kShift) ^ codec.flip;
    return codec.encode(bits << kShift, /*nan_as=*/kMaxKey<Value>);
  }

  template <class V>
  THOPS_INLINE static Terms<V, 1> term(V key, V peak, V position) {
    return {{key == peak ? position : V{} + kLeafLength}};
  }

  template <class V>
  THOPS_INLINE static Terms<V, 1> add(Terms<V, 1> a, Terms<V, 1> b) {
    return {{lesser(a.part[0], b.part[0])}};
  }

  THOPS_INLINE static Terms<Value, 1> place(Terms<Value, 1> sums, int first, int log_step) {
    return {{first + (sums.part[0] << log_step)}};
  }

  THOPS_INLINE static State state(Terms<Value, 1> first, Value peak, int64_t start) {
    return {peak, start + first.part[0]};
  }

  THOPS_INLINE static State merge(State a, State b) {
    return b.key > a.key || (b.key == a.key && b.index < a.index) ? b : a;
  }

  THOPS_INLINE void finish(State best, SliceOffsets at) const {
    if (problem.indices != nullptr) problem.indices[at.output] = best.index;
    if (problem.values == nullptr) return;
    const Key bits = this->data()[at.input + problem.offset_of(best.index)];
    static_cast<Key*>(problem.values)[at.output] = codec.canonical(bits);
  }
};

// The functions below call `body` with the functor of a problem. They are separate so that each
// group can be compiled in a file of its own.

template <class Body>
void with_float_types(DType dtype, Body body) {
  if (dtype == DType::Float16) return body(Float16{}, float{});
  if (dtype == DType::BFloat16) return body(BFloat16{}, float{});
  if (dtype == DType::Float32) return body(float{}, float{});
  body(double{}, double{});
}

template <class Body>
void with_sum_functor(const FoldProblem& problem, Body body) {
  switch (problem.input.dtype) {
    // A leaf of these cannot overflow 32 bits.
    case DType::Bool:
      return body(CountOfTrue(problem));
    case DType::UInt8:
      return body(Sum<uint8_t, int32_t>(problem));
    case DType::Int8:
      return body(Sum<int8_t, int32_t>(problem));
    case DType::UInt16:
      return body(Sum<uint16_t, int32_t>(problem));
    case DType::Int16:
      return body(Sum<int16_t, int32_t>(problem));
    // These are added in 64 bits.
    case DType::UInt32:
      return body(Sum<uint32_t, int64_t>(problem));
    case DType::Int32:
      return body(Sum<int32_t, int64_t>(problem));
    case DType::UInt64:
    case DType::Int64:
      return body(Sum<uint64_t, uint64_t>(problem));
    case DType::Float16:
      return body(Sum<Float16, float>(problem));
    case DType::BFloat16:
      return body(Sum<BFloat16, float>(problem));
    case DType::Float32:
      if (problem.result_dtype == DType::Float64) return body(Sum<float, double>(problem));
      return body(Sum<float, float>(problem));
    case DType::Float64:
      return body(SumOfDoubles(problem));
  }
}

template <class Body>
void with_moment_functor(const FoldProblem& problem, Body body) {
  if (problem.kind == FoldKind::Spread) return body(Spread(problem));
  with_float_types(problem.input.dtype,
                   [&]<class Element>(Element, auto) { body(Moments<Element>(problem)); });
}

template <class Body>
void with_peak_functor(const FoldProblem& problem, Body body) {
  if (problem.kind != FoldKind::LogSumExp) {
    return with_key_type(problem.input.dtype,
                         [&]<class Key>(Key) { body(Extremum<Key>(problem)); });
  }
  with_float_types(problem.input.dtype, [&]<class Element, class Value>(Element, Value) {
    body(LogSumExp<Element, Value>(problem));
  });
}

}  // namespace thops
