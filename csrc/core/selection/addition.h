#pragma once

#include "core/base/dtype.h"
#include "core/base/float_formats.h"

namespace thops {

// Adds amounts at positions of each slice, in the order of the entries, and rounds after each. The
// gradients of quantiles that share an element meet this way.
struct AdditionProblem {
  DType dtype;  // a floating-point one
  int64_t entries;
  int64_t slices;
  const int64_t* positions;  // by entry, then by slice
  const void* amounts;       // the same way

  // Contiguous, with `inner` elements after each position's dim.
  void* totals;
  int64_t length;
  int64_t inner;

  THOPS_INLINE int64_t start_of(int64_t slice) const {
    return slice / inner * length * inner + slice % inner;
  }
};

template <class Float>
THOPS_INLINE Float rounded_sum(Float a, Float b) {
  using Wide = std::conditional_t<sizeof(Float) == 8, double, float>;
  return convert<Float>(convert<Wide>(a) + convert<Wide>(b));
}

}  // namespace thops
