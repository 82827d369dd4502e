#pragma once

#include <cmath>
#include <cstdint>

#include "core/base/float_formats.h"
#include "core/strides/slice_input.h"

// Selection: the elements at given ranks of each slice. The devices find keys and positions; which
// ranks are wanted, and what is written for them, is decided here for both.
namespace thops {

enum class RankRule : uint8_t { Kth, Median, Quantiles };
enum class Interpolation : uint8_t { Linear, Lower, Higher, Midpoint, Nearest };

struct Quantiles {
  int64_t count = 1;
  const double* fractions = nullptr;  // if null, the only one is `fraction`
  double fraction = 0;
  bool on_host = false;
  Interpolation interpolation = Interpolation::Linear;

  // What differentiation needs; all null or none. Laid out like the values.
  int64_t* next_indices = nullptr;
  double* weights = nullptr;  // of the next element
  double* slopes = nullptr;   // of the weight, by the fraction
};

// Results are laid out by target, then by slice.
struct SelectProblem {
  SliceInput input;
  RankRule rule;
  bool ignore_nan = false;
  int64_t rank = 0;  // for Kth, from 0
  Quantiles quantiles{};
  void* values = nullptr;
  int64_t* indices = nullptr;  // null for quantiles that are not differentiated
};

// One result's place in the sorted slice: `weight` of the way from `rank` to the next.
struct Target {
  uint32_t rank = 0;
  double weight = 0;
  double slope = 0;
  bool is_invalid = false;  // the fraction was not in [0, 1]

  THOPS_INLINE uint32_t next_rank() const { return rank + (weight > 0); }
};

template <class Key>
struct Found {
  Key key;
  uint32_t index;  // the first; 0 if indices are not wanted
};

// Unlike a + w * (b - a) alone, this is right beside infinities and where b - a overflows.
THOPS_INLINE double interpolate(double low, double high, double weight) {
  if (low == high) return low;
  const double gap = high - low;
  if (gap == INFINITY) return low * (1 - weight) + high * weight;
  return weight < 0.5 ? low + weight * gap : high - (1 - weight) * gap;
}

// A SelectProblem with its key type resolved.
template <class Key>
struct SelectTask {
  KeyedSlices<Key> input;
  DType dtype;
  RankRule rule;
  bool ignore_nan;
  uint32_t rank;
  Quantiles quantiles;
  void* values;
  int64_t* indices;

  explicit SelectTask(const SelectProblem& problem)
      : input(problem.input),
        dtype(problem.input.dtype),
        rule(problem.rule),
        ignore_nan(problem.ignore_nan),
        rank(static_cast<uint32_t>(problem.rank)),
        quantiles(problem.quantiles),
        values(problem.values),
        indices(problem.indices) {}

  THOPS_INLINE int64_t targets() const { return quantiles.count; }

  // Whether targets depend on how many keys of a slice are the largest, which then means NaN.
  THOPS_INLINE bool counts_nans() const { return rule != RankRule::Kth && is_floating(dtype); }

  // `nans` must be 0 unless counts_nans().
  THOPS_INLINE Target target(int64_t number, uint32_t nans) const {
    return target(number, nans, input.length());
  }

  THOPS_INLINE Target target(int64_t number, uint32_t nans, uint32_t length) const {
    if (rule == RankRule::Kth) return {rank};
    if (nans == length || (nans != 0 && !ignore_nan)) return {length - 1};
    const uint32_t last = length - nans - 1;
    if (rule == RankRule::Median) return {last / 2};

    const double fraction = quantiles.fractions ? quantiles.fractions[number] : quantiles.fraction;
    if (!(fraction >= 0 && fraction <= 1))
      return {.rank = 0, .weight = 0, .slope = 0, .is_invalid = true};
    const double place = fraction * last;
    const auto below = static_cast<uint32_t>(place);
    const double rest = place - below;
    switch (quantiles.interpolation) {
      case Interpolation::Linear:
        return {below, rest, static_cast<double>(last)};
      case Interpolation::Lower:
        return {below};
      case Interpolation::Higher:
        return {below + (rest > 0)};
      case Interpolation::Midpoint:
        return {below, rest > 0 ? 0.5 : 0};
      default:
        return {below + (rest > 0.5 || (rest == 0.5 && below % 2 == 1))};
    }
  }

  // `next` is at target.next_rank().
  THOPS_INLINE void write(SliceOffsets at, int64_t number, Target target, Found<Key> found,
                          Found<Key> next) const {
    const int64_t place = number * input.plan.slices + at.output;
    if (indices != nullptr) indices[place] = found.index;
    if (rule != RankRule::Quantiles) {
      static_cast<Key*>(values)[place] = input.bits_at(at, found.index, found.key);
      return;
    }
    const double value = interpolate(number_of(found.key), number_of(next.key), target.weight);
    write_number(place, target.is_invalid ? NAN : value);
    if (indices == nullptr) return;
    quantiles.next_indices[place] = next.index;
    quantiles.weights[place] = target.is_invalid ? NAN : target.weight;
    quantiles.slopes[place] = target.slope;
  }

 private:
  THOPS_INLINE double number_of(Key key) const {
    const Key bits = input.codec.decode(key);
    if (is_unsigned(dtype))
      return static_cast<double>(static_cast<std::make_unsigned_t<Key>>(bits));
    if constexpr (sizeof(Key) == 2) {
      if (dtype == DType::Float16) return to_float(bits_as<Float16>(bits));
      if (dtype == DType::BFloat16) return to_float(bits_as<BFloat16>(bits));
    } else if constexpr (sizeof(Key) > 2) {
      if (is_floating(dtype))
        return bits_as<std::conditional_t<sizeof(Key) == 4, float, double>>(bits);
    }
    return static_cast<double>(bits);
  }

  THOPS_INLINE void write_number(int64_t place, double value) const {
    if (sizeof(Key) == 2 && dtype == DType::Float16) {
      static_cast<Float16*>(values)[place] = convert<Float16>(value);
    } else if (sizeof(Key) == 2 && dtype == DType::BFloat16) {
      static_cast<BFloat16*>(values)[place] = convert<BFloat16>(value);
    } else if (sizeof(Key) == 4 && dtype == DType::Float32) {
      static_cast<float*>(values)[place] = static_cast<float>(value);
    } else {
      static_cast<double*>(values)[place] = value;
    }
  }
};

}  // namespace thops
