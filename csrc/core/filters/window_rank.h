#pragma once

#include <cstdint>

#include "core/base/arithmetic.h"

namespace thops {

// Which key of a window is wanted.
struct WindowRank {
  int64_t count;  // of the window
  int64_t rank;   // from the smallest, or from the largest if negative
  bool is_median;
  bool ignores_nan;

  // From the smallest of `valid` numbers. `Count` is `T` or a vector of it.
  template <class T, class Count>
  THOPS_INLINE Count rank_among(Count valid) const {
    if (is_median) return (valid - 1) >> 1;
    const Count wanted = Count{} + static_cast<T>(rank);
    return rank >= 0 ? lesser<Count>(wanted, valid - 1) : greater<Count>(valid + wanted, Count{});
  }

  THOPS_INLINE int64_t full_rank() const { return rank_among<int64_t>(count); }

  THOPS_INLINE bool gives_nan(int64_t nans) const { return ignores_nan ? nans == count : nans > 0; }

  bool is_minimum() const { return !ignores_nan && full_rank() == 0; }
  bool is_maximum() const { return !ignores_nan && full_rank() == count - 1; }
};

// The source of a result is stored as its row-major distance from there, which no batch dim
// changes.
inline constexpr int64_t kFromConstant = -INT64_MAX - 1;

}  // namespace thops
