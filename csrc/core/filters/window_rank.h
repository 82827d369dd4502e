#pragma once

#include <cstdint>
#include <type_traits>

#include "core/base/arithmetic.h"

namespace thops {

// How the place of a quantile becomes a rank. A tie goes to the even one.
enum class Rounding : uint8_t { None, Down, Up, Nearest };

// Which key of a window is wanted.
struct WindowRank {
  int64_t count;  // of the window
  int64_t rank;   // from the smallest, or from the largest if negative
  bool is_median;
  bool ignores_nan;
  Rounding rounding = Rounding::None;  // with any other, `fraction` takes the place of the rank
  double fraction = 0;

  // From the smallest of `valid` numbers. `Count` is `T` or a vector of it.
  template <class T, class Count>
  THOPS_INLINE Count rank_among(Count valid) const {
    if (is_median) return (valid - 1) >> 1;
    if (rounding != Rounding::None) {
      if constexpr (std::is_integral_v<Count>) {
        valid = static_cast<Count>(quantile_among(valid));
      } else {
        for (unsigned lane = 0; lane < sizeof(Count) / sizeof(T); ++lane)
          valid[lane] = static_cast<T>(quantile_among(valid[lane]));
      }
      return valid;
    }
    const Count wanted = Count{} + static_cast<T>(rank);
    return rank >= 0 ? lesser<Count>(wanted, valid - 1) : greater<Count>(valid + wanted, Count{});
  }

  THOPS_INLINE int64_t full_rank() const { return rank_among<int64_t>(count); }

  THOPS_INLINE bool gives_nan(int64_t nans) const { return ignores_nan ? nans == count : nans > 0; }

  // For a window that the border has cut.
  THOPS_INLINE bool gives_nan_among(int64_t present, int64_t numbers) const {
    return ignores_nan ? numbers == 0 : numbers < present;
  }

  bool is_minimum() const { return !ignores_nan && full_rank() == 0; }
  bool is_maximum() const { return !ignores_nan && full_rank() == count - 1; }

  // 1 for the largest of a window's numbers, -1 for the smallest, and else 0.
  int extreme() const { return full_rank() == 0 ? -1 : full_rank() == count - 1; }

 private:
  THOPS_INLINE int64_t quantile_among(int64_t valid) const {
    const double place = fraction * static_cast<double>(greater<int64_t>(valid - 1, 0));
    const auto below = static_cast<int64_t>(place);
    const double rest = place - static_cast<double>(below);
    if (rounding == Rounding::Nearest)
      return below + (rest > 0.5 || (rest == 0.5 && below % 2 == 1));
    return below + (rounding == Rounding::Up && rest > 0);
  }
};

// The source of a result is stored as its row-major distance from there, which no batch dim
// changes.
inline constexpr int64_t kFromConstant = -INT64_MAX - 1;

}  // namespace thops
