#pragma once

#include <cmath>
#include <limits>
#include <type_traits>

#include "core/base/float_formats.h"
#include "core/base/math/logarithm.h"
#include "core/primitives/fold/order.h"
#include "core/primitives/ordered_key.h"

// The rules of the folds, written once for both devices. `V` is a Value on the GPU and a vector of
// them on the CPU. An engine takes each leaf through these steps:
//
//   prepare(x, anchor)       each element, converted to Value; padding is kPadding instead
//   term(x, peak, position)  each prepared element; `peak` is the largest of them if kPicksPeak
//   add(a, b)                the terms, in the order of order.h
//   state(sum, peak, start)  the leaf's State, which merge(earlier, later) combines with others
//   conclude(state, length, anchor, put)   calls put with the slice's result
//
// A fold that kPicksPeak runs only on the CPU, and may be cut into other leaves. Its only term is
// the position of the first peak, which an engine may find otherwise.
// If kMayOverflow and a leaf's sum is not finite, the engine adds that leaf again with its prepared
// elements times kShrink, and takes its State from state_after_overflow(shrunk).
namespace thops {

// What most rules share.
template <class ValueType, int TermCount = 1>
struct RuleBase {
  using Value = ValueType;
  static constexpr int kTerms = TermCount;
  static constexpr bool kPicksPeak = false;
  static constexpr bool kUsesAnchor = false;
  static constexpr bool kCentersOnFirst = false;  // whether the anchor is just the first element
  static constexpr bool kMayOverflow = false;
  static constexpr Value kPadding = 0;

  template <class V>
  THOPS_INLINE V prepare(V x, AnchorOf<V>) const {
    return x;
  }

  template <class V>
  THOPS_INLINE static Terms<V, kTerms> add(Terms<V, kTerms> a, Terms<V, kTerms> b) {
    for (int i = 0; i < kTerms; ++i) a.part[i] += b.part[i];
    return a;
  }

  // Corrects a sum of terms that were given positions that count from `first`.
  template <class Sums>
  THOPS_INLINE static Sums place(Sums sums, int) {
    return sums;
  }
};

// Integers are added as unsigned, where overflow wraps. Of floats, only a leaf can overflow, since
// the states have the range of a double.
template <class Value, bool MayOverflow = std::is_same_v<Value, float>>
struct Sum : RuleBase<Value> {
  using State = std::conditional_t<std::is_integral_v<Value>, uint64_t, double>;
  static constexpr bool kMayOverflow = MayOverflow;
  static constexpr float kShrink = 0.5F / kLeafLength;

  bool is_mean;

  THOPS_INLINE explicit Sum(bool is_mean = false) : is_mean(is_mean) {}

  template <class V>
  THOPS_INLINE static Terms<V, 1> term(V x, V, V) {
    return {{x}};
  }

  THOPS_INLINE static State state(Terms<Value, 1> sum, Value, int64_t) { return sum.part[0]; }
  THOPS_INLINE static State state_after_overflow(Value shrunk) {
    return static_cast<double>(shrunk) / kShrink;
  }
  THOPS_INLINE static State merge(State a, State b) { return a + b; }

  template <class Put>
  THOPS_INLINE void conclude(State total, int64_t length, AnchorOf<Value>, Put put) const {
    // Engines differ in how much padding they add, which shows only in the sign of a zero.
    total += 0;
    if constexpr (std::is_same_v<Value, float>) {
      // One leaf's sum is a float, so the cheaper float division rounds to the same result.
      const auto narrow = static_cast<float>(total);
      if (is_mean && length <= kLeafLength && !std::isinf(narrow))
        return put(narrow / static_cast<float>(length));
    }
    if constexpr (!std::is_integral_v<Value>) {
      if (is_mean) total /= static_cast<double>(length);
    }
    put(total);
  }
};

struct CountOfTrue : Sum<int32_t> {
  template <class V>
  THOPS_INLINE V prepare(V byte, AnchorOf<V>) const {
    return lesser<V>(byte, V{} + 1);
  }
};

// No wider type exists, so the tree above the leaves can overflow too. It adds a shrunk copy.
struct SumOfDoubles : Sum<double> {
  using State = Terms<double, 2>;
  static constexpr bool kMayOverflow = true;
  static constexpr double kShrink = 0x1p-64;

  THOPS_INLINE explicit SumOfDoubles(bool is_mean) : Sum(is_mean) {}

  THOPS_INLINE static State state(Terms<double, 1> sum, double, int64_t) {
    return {{sum.part[0], sum.part[0] * kShrink}};
  }
  THOPS_INLINE static State state_after_overflow(double shrunk) { return {{INFINITY, shrunk}}; }
  THOPS_INLINE static State merge(State a, State b) {
    return {{a.part[0] + b.part[0], a.part[1] + b.part[1]}};
  }

  template <class Put>
  THOPS_INLINE void conclude(State total, int64_t length, AnchorOf<double>, Put put) const {
    const bool has_overflowed = !std::isfinite(total.part[0]);
    double result = (has_overflowed ? total.part[1] : total.part[0]) + 0;
    if (is_mean) result /= static_cast<double>(length);
    put(result * (has_overflowed ? 1 / kShrink : 1));
  }
};

// The first pass of a float64 variance: finds each slice's mean, and a power of two that brings its
// elements near 1, so that their squares neither overflow nor vanish.
struct Spread : RuleBase<double, 3> {
  using State = Terms<double, 3>;  // the sum, a smaller copy in case it overflows, the largest size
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

  template <class Put>
  THOPS_INLINE void conclude(State total, int64_t length, AnchorOf<double>, Put put) const {
    const uint64_t exponent = bits_as<uint64_t>(total.part[2]) >> 52 & 0x7ff;
    const auto scale =
        bits_as<double>((2046 - lesser<uint64_t>(greater<uint64_t>(exponent, 1), 2045)) << 52);
    const double sum =
        std::isfinite(total.part[0]) ? total.part[0] * scale : total.part[1] * (scale / kShrink);
    put(AnchorOf<double>{scale, sum / static_cast<double>(length)});
  }
};

// Gives the bits of a division in three multiply-adds, which for short slices is much of the work.
struct FixedDivisor {
  double value;
  double reciprocal;

  THOPS_INLINE explicit FixedDivisor(double value) : value(value), reciprocal(1 / value) {}

  // For numbers far from both ends of the range, as the sums of narrower floats are.
  THOPS_INLINE double divide(double number) const {
#if defined(__FMA__) || defined(__aarch64__) || defined(__CUDA_ARCH__)
    const double estimate = number * reciprocal;
    const double rest = fma(-estimate, value, number);
    // The rest is NaN beside a zero divisor or an infinity, where the estimate is right.
    return std::isnan(rest) ? estimate : fma(rest, reciprocal, estimate);
#else
    return number / value;
#endif
  }
};

// Sums of d and d^2 in float64, where d is the distance from a center. Narrower inputs have so many
// spare bits there that their first element serves as the center, and one pass is enough.
template <bool IsScaled>
struct Moments : RuleBase<double, 2> {
  using State = Terms<double, 2>;
  static constexpr bool kUsesAnchor = true;
  static constexpr bool kCentersOnFirst = !IsScaled;

  FixedDivisor count;
  FixedDivisor freedom;  // the count less the correction
  bool takes_root;
  const AnchorOf<double>* anchors;  // from Spread, if IsScaled

  THOPS_INLINE Moments(int64_t length, double correction, bool takes_root,
                       const AnchorOf<double>* anchors = nullptr)
      : count(static_cast<double>(length)),
        freedom(greater(count.value - correction, 0.0)),
        takes_root(takes_root),
        anchors(anchors) {}

  template <class Source>
  THOPS_INLINE AnchorOf<double> anchor_of(const Source& source, SliceOffsets at) const {
    if (IsScaled) return anchors[at.output];
    return {1, source.plan.length == 0 ? 0 : convert<double>(source.element(at, 0))};
  }

  template <class V>
  THOPS_INLINE static V prepare(V x, AnchorOf<V> anchor) {
    return (IsScaled ? x * anchor.scale : x) - anchor.center;
  }

  template <class V>
  THOPS_INLINE static Terms<V, 2> term(V x, V, V) {
    return {{x, x * x}};
  }

  THOPS_INLINE static State state(State sums, double, int64_t) { return sums; }
  THOPS_INLINE static State merge(State a, State b) { return Moments::add(a, b); }

  template <class Put>
  THOPS_INLINE void conclude(State total, int64_t, AnchorOf<double> anchor, Put put) const {
    const double squares = total.part[1] - total.part[0] * quotient(total.part[0], count);
    const double variance = quotient(squares < 0 ? 0 : squares, freedom);
    // The scale is a power of two, and so is its inverse.
    const double inverse =
        IsScaled ? bits_as<double>((uint64_t{2046} << 52) - bits_as<uint64_t>(anchor.scale)) : 1;
    put(takes_root ? std::sqrt(variance) * inverse : variance * inverse * inverse);
  }

 private:
  THOPS_INLINE static double quotient(double number, FixedDivisor divisor) {
    return IsScaled ? number / divisor.value : divisor.divide(number);
  }
};

// A term is the peak of some elements, and their sum of e^(x - peak) less 1. The peak's own 1 would
// round the small terms away. Adding two takes one exponential, so a slice takes no more than it
// would with its peak known, and is read once.
template <class Value>
struct LogSumExp : RuleBase<Value, 2> {
  using State = Terms<Value, 2>;
  static constexpr Value kPadding = -std::numeric_limits<Value>::infinity();

  template <class V>
  THOPS_INLINE static Terms<V, 2> term(V x, V, V) {
    return {{x, V{}}};
  }

  // The gap between equal infinities is NaN, and gives a weight of 0.
  template <class V>
  THOPS_INLINE static Terms<V, 2> add(Terms<V, 2> a, Terms<V, 2> b) {
    const V weight = portable::exp_of_gap(-portable::magnitude(a.part[0] - b.part[0]));
    const V of_higher = a.part[0] < b.part[0] ? b.part[1] : a.part[1];
    const V of_lower = a.part[0] < b.part[0] ? a.part[1] : b.part[1];
    return {{portable::larger_or_nan(a.part[0], b.part[0]),
             portable::fma(of_lower, weight, of_higher) + weight}};
  }

  THOPS_INLINE static State state(State terms, Value, int64_t) { return terms; }
  THOPS_INLINE static State merge(State a, State b) { return add(a, b); }
  THOPS_INLINE static Value result(State total) {
    return total.part[0] + portable::log1p(total.part[1]);
  }

  template <class Put>
  THOPS_INLINE void conclude(State total, int64_t, AnchorOf<Value>, Put put) const {
    put(result(total));
  }
};

// The position of the first largest key. The keys are such that NaN wins for a minimum too.
template <class Key, class Value = WideKey<Key>>
struct Extremum : RuleBase<Value> {
  struct State {
    Value key;
    int64_t index;
  };
  static constexpr bool kPicksPeak = true;
  static constexpr Value kPadding = kMinKey<Value>;  // it can tie, but never comes first

  KeyCodec<Value> codec;

  Extremum(DType dtype, bool is_minimum) : codec(dtype) {
    if (is_minimum) codec.reverse();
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

  THOPS_INLINE static Terms<Value, 1> place(Terms<Value, 1> sums, int first) {
    return {{first + sums.part[0]}};
  }

  THOPS_INLINE static State state(Terms<Value, 1> first, Value peak, int64_t start) {
    return {peak, start + first.part[0]};
  }

  THOPS_INLINE static State merge(State a, State b) {
    return b.key > a.key || (b.key == a.key && b.index < a.index) ? b : a;
  }

  template <class Put>
  THOPS_INLINE void conclude(State best, int64_t, AnchorOf<Value>, Put put) const {
    put(best.index);
  }
};

}  // namespace thops
