#pragma once

#include <cmath>
#include <limits>

#include "core/base/float_formats.h"
#include "core/counting/problem.h"

// A binner gives the bin of a `Value`, or `bins` if it is in none.
namespace thops {

// Edge `index` of even bins, rounded as NumPy's linspace does when it works in `Work`.
template <class Work>
THOPS_INLINE Work even_edge(Work low, Work high, int64_t bins, int64_t index) {
  constexpr Work kLargest = std::numeric_limits<Work>::max();
  if (low == high) low -= Work{0.5}, high += Work{0.5};
  if (index == bins) return high;
  // Halving is exact for ends so large that the distance between them overflows.
  const Work scale = high - low > kLargest ? 2 : 1;
  const Work step = (high / scale - low / scale) / static_cast<Work>(bins);
  return lesser((static_cast<Work>(index) * step + low / scale) * scale, high);
}

// Of a row whose finite elements lie from `low` to `high`. Those are crossed if it has none.
template <class Value>
THOPS_INLINE Value edge_of(const HistogramProblem& problem, Value low, Value high, int64_t index) {
  if (problem.binning == Binning::GivenRange)
    return static_cast<Value>(even_edge(problem.low, problem.high, problem.bins, index));
  // Adding 0 makes the edges the same whichever of the two zeros was met first.
  return low <= high ? even_edge<Value>(low + 0, high + 0, problem.bins, index)
                     : even_edge<Value>(0, 1, problem.bins, index);
}

// The edges alone decide. A multiplication finds the bin where they are even and the value is not
// close to one, and otherwise gives the first guess of a search.
template <class Number>
class EdgeBinner {
 public:
  using Value = Number;

  THOPS_INLINE EdgeBinner(const HistogramProblem& problem, int64_t row)
      : edges_(static_cast<const Value*>(problem.edges) +
               (problem.binning == Binning::OwnRange ? row * (problem.bins + 1) : 0)),
        bins_(static_cast<int32_t>(problem.bins)),
        low_(edges_[0]),
        high_(edges_[bins_]),
        scale_(static_cast<Value>(bins_) / (high_ - low_)) {
    // In bins. An edge and a place have a few roundings each, and subnormal edges coarser ones.
    constexpr Value kEpsilon = std::numeric_limits<Value>::epsilon();
    const Value size = greater(greater(-low_, high_), std::numeric_limits<Value>::min());
    const Value error = 4 * kEpsilon * (size * scale_ + static_cast<Value>(bins_));
    const bool is_even =
        problem.binning != Binning::GivenEdges && scale_ > 0 &&
        (high_ - low_) / static_cast<Value>(bins_) >= std::numeric_limits<Value>::min();
    sure_within_ = is_even && error < Value{0.5} ? Value{0.5} - error : -1;
  }

  // Or -1 where that takes a search.
  THOPS_INLINE int32_t bin_if_sure(Value value) const {
    const Value place = place_of(value);
    const auto bin = static_cast<int32_t>(place);
    const bool is_sure = std::abs(place - static_cast<Value>(bin) - Value{0.5}) < sure_within_;
    return value >= low_ && value <= high_ ? (is_sure ? bin : -1) : bins_;
  }

#ifndef __CUDACC__
  // The same for a compiler vector, with `Bins` one of as many int32.
  template <class Bins, class Values>
  THOPS_INLINE Bins bins_if_sure(Values values) const {
    const Values rough = (values - low_) * scale_;
    const Values place = ((rough > 0) & (rough < static_cast<Value>(bins_))) ? rough : Values{};
    const auto bins = __builtin_convertvector(place, Bins);
    const Values offset = place - __builtin_convertvector(bins, Values) - Value{0.5};
    const auto is_sure = __builtin_convertvector(greater(offset, -offset) < sure_within_, Bins);
    const auto is_inside = __builtin_convertvector((values >= low_) & (values <= high_), Bins);
    return is_inside != 0 ? bins | ~is_sure : Bins{} + bins_;
  }
#endif

  THOPS_INLINE int32_t search(Value value) const {
    int32_t bin = lesser(static_cast<int32_t>(place_of(value)), bins_ - 1);
    if (edges_[bin] <= value && (bin == bins_ - 1 || value < edges_[bin + 1])) return bin;
    bin = 0;
    for (int32_t left = bins_; left > 1; left -= left / 2)
      bin += edges_[bin + left / 2] <= value ? left / 2 : 0;
    return bin;
  }

  THOPS_INLINE int32_t operator()(Value value) const {
#ifdef __CUDA_ARCH__
    // An addition rounds the place, as a GPU is slow to convert. Those outside give no bin.
    using Word = std::conditional_t<sizeof(Value) == 4, uint32_t, uint64_t>;
    constexpr auto kRounder =
        static_cast<Value>(Word{3} << (std::numeric_limits<Value>::digits - 2));
    const Value place = fma(value - low_, scale_, Value{-0.5});
    const Value rounded = place + kRounder;
    const Value offset = place - (rounded - kRounder);
    const Word bin = bits_as<Word>(rounded) - bits_as<Word>(kRounder);
    if (std::abs(offset) < sure_within_) return static_cast<int32_t>(lesser<Word>(bin, bins_));
    if (!(value >= low_ && value <= high_)) return bins_;
    if (sure_within_ < 0) return search_apart(*this, value);
    const auto edge = static_cast<int32_t>(bin + (offset > 0));
    return lesser(edge - (value < __ldg(edges_ + edge)), bins_ - 1);
#else
    const int32_t bin = bin_if_sure(value);
    return bin >= 0 ? bin : search(value);
#endif
  }

 private:
#ifdef __CUDACC__
  __device__ __noinline__ static int32_t search_apart(EdgeBinner binner, Value value) {
    return binner.search(value);
  }
#endif

  // From 0 to about the number of bins, even where the arithmetic gives no number.
  THOPS_INLINE Value place_of(Value value) const {
    return lesser(greater(Value{0}, (value - low_) * scale_), static_cast<Value>(bins_));
  }

  const Value* edges_;
  int32_t bins_;
  Value low_;
  Value high_;
  Value scale_;
  Value sure_within_;  // of a bin's middle
};

struct IndexBinner {
  using Value = int64_t;

  uint64_t bins;

  THOPS_INLINE IndexBinner(const HistogramProblem& problem, int64_t) : bins(problem.bins) {}

  THOPS_INLINE int32_t operator()(Value value) const {
    return static_cast<int32_t>(lesser(static_cast<uint64_t>(value), bins));
  }
};

// Calls `body` with the std::type_identity of the problem's binner.
template <class Body>
void with_binner(const HistogramProblem& problem, Body body) {
  if (problem.binning == Binning::Index) return body(std::type_identity<IndexBinner>());
  if (problem.compares_doubles) return body(std::type_identity<EdgeBinner<double>>());
  body(std::type_identity<EdgeBinner<float>>());
}

}  // namespace thops
