#pragma once

#include "core/primitives/fold/rules.h"

// The rules of the reductions in fused programs. They are those of the folds, with a Result.
namespace thops::fuse {

template <class Rule, class ResultType, bool IsMean>
struct Added : Rule {
  using Result = ResultType;

  THOPS_INLINE Added() : Rule(IsMean) {}

  THOPS_INLINE static Result result(typename Rule::State total, FixedDivisor length) {
    if constexpr (IsMean && sizeof(Result) == 4)
      return static_cast<Result>(length.divide(total + 0));
    Result found;
    Added().conclude(total, static_cast<int64_t>(length.value), {},
                     [&](auto value) { found = static_cast<Result>(value); });
    return found;
  }
};

// A kernel that knows its terms to be small can leave out the care for overflows.
template <class T, bool MayOverflow>
using SumOf = std::conditional_t<sizeof(T) == 8 && MayOverflow, SumOfDoubles, Sum<T, MayOverflow>>;

template <class T, bool MayOverflow = true>
using TotalRule = Added<SumOf<T, MayOverflow>, double, false>;

template <class T, bool MayOverflow = true>
using MeanRule = Added<SumOf<T, MayOverflow>, T, true>;

using IntegerTotalRule = Added<Sum<uint64_t>, uint64_t, false>;

// A NaN wins, and +0 beats -0, so that the order has no say.
template <class T>
struct PeakRule : RuleBase<T> {
  using State = T;
  using Result = T;
  static constexpr T kPadding = [] {
    if constexpr (std::is_integral_v<T>) {
      return std::numeric_limits<T>::min();
    } else {
      return -std::numeric_limits<T>::infinity();
    }
  }();

  template <class V>
  THOPS_INLINE static V merge(V a, V b) {
    if constexpr (std::is_integral_v<T>) {
      return greater(a, b);
    } else {
#if __CUDA_ARCH__ >= 800
      if constexpr (sizeof(T) == 4) return portable::larger_or_nan(a, b);
#endif
      // The two maxima differ only for two zeros, or beside a NaN.
      const auto common = portable::words_of(a > b ? a : b) & portable::words_of(b > a ? b : a);
      const auto is_unordered = portable::is_nan(a) || portable::is_nan(b);
      return bits_as<V>(common | (is_unordered ? ~decltype(common){} : decltype(common){}));
    }
  }

  template <class V>
  THOPS_INLINE static Terms<V, 1> term(V x, V, V) {
    return {{x}};
  }

  template <class V>
  THOPS_INLINE static Terms<V, 1> add(Terms<V, 1> a, Terms<V, 1> b) {
    return {{merge(a.part[0], b.part[0])}};
  }

  THOPS_INLINE static State state(Terms<T, 1> peak, T, int64_t) {
    return peak.part[0];
  }
  THOPS_INLINE static Result result(State peak, FixedDivisor) {
    return peak;
  }
};

template <class T>
struct ExcessRule : LogSumExp<T> {
  using Result = T;

  // As add, for two terms that are single elements, in fewer steps.
  template <class V>
  THOPS_INLINE static Terms<V, 2> add_elements(Terms<V, 2> a, Terms<V, 2> b) {
    return {{portable::larger_or_nan(a.part[0], b.part[0]),
             portable::exp_of_gap(-portable::magnitude(a.part[0] - b.part[0]))}};
  }

  // Beside a NaN, the rest depends on which of two parts comes first.
  THOPS_INLINE static Result result(Terms<T, 2> total, FixedDivisor) {
    return portable::is_nan(total.part[0]) ? total.part[0] : total.part[1];
  }
};

// That of a leaf with no elements, which changes no state that it is merged with.
template <class Rule>
THOPS_INLINE typename Rule::State empty_state() {
  using Value = typename Rule::Value;
  return Rule::state(Rule::term(Rule::kPadding, Value{}, Value{}), Value{}, 0);
}

}  // namespace thops::fuse
