#pragma once

#include "core/strides/slice_input.h"

namespace thops {

// SumToOwners is the gradient of an extremum.
enum class ScanKind : uint8_t { Sum, Product, Maximum, Minimum, SumToOwners };

// Both dtypes are floats, or both are not. Outputs are contiguous, and as long as the input.
struct ScanProblem {
  SliceInput input;
  ScanKind kind;
  DType output_dtype;
  void* output;
  int64_t* indices;  // written by the extrema, and read by SumToOwners
  bool is_reversed;
  bool is_exclusive;

  // Where in its slice the element of this step lies.
  THOPS_INLINE int64_t position_at(int64_t step) const {
    return is_reversed ? input.plan.length - 1 - step : step;
  }

  THOPS_INLINE int64_t output_offset(SliceOffsets at, int64_t position) const {
    return at.output + position * input.plan.output_step;
  }
};

// The order of a scan, which docs/numerics.md gives to users. A *unit* of level 0 is a *run* of 16
// elements, and a unit of each next level is 16 of the level below. A unit's total is that of its
// parts, combined in turn. Its *base* is the same for the units before it in its parent. A result
// is the element's prefix in its run, combined with the base of each level from the lowest up.
//
// The last result in a unit thus repeats the very operations that make the next unit's base.
// Rounding is monotonic, so sums of numbers that are not negative never fall.
inline constexpr int kLogScanRadix = 4;
inline constexpr int kScanRadix = 1 << kLogScanRadix;
inline constexpr int kMaxScanLevels = 15;

// Those at which a slice has more than one unit.
constexpr int count_scan_levels(int64_t length) {
  int levels = 0;
  while ((length - 1) >> kLogScanRadix * (levels + 1) > 0) ++levels;
  return levels;
}

}  // namespace thops
