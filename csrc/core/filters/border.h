#pragma once

#include <cstdint>

#include "core/base/arithmetic.h"

// A *position* is a coordinate of the image extended without end, and a *source* one of the image.
namespace thops {

enum class Border : uint8_t { Reflect, Symmetric, Replicate, Circular, Constant };

// The source of a position that holds the constant.
inline constexpr int64_t kNoSource = -1;

THOPS_INLINE bool is_periodic(Border border) {
  return border != Border::Replicate && border != Border::Constant;
}

THOPS_INLINE int64_t period_of(Border border, int64_t size) {
  if (border == Border::Reflect) return greater<int64_t>(2 * size - 2, 1);
  return border == Border::Symmetric ? 2 * size : size;
}

// Positions are within 2^31 of the image, which keeps the division narrow. Not inlined: it is rare,
// and would be most of the code of every kernel.
#ifdef __CUDACC__
__host__ __device__
#endif
    inline __attribute__((noinline, const)) int64_t
    source_outside(Border border, int64_t size, int64_t position) {
  if (border == Border::Constant) return kNoSource;
  int64_t inward = 0;  // from the nearer edge
  if (border != Border::Replicate) {
    const int64_t period = period_of(border, size);
    const int repeats_edge = border == Border::Reflect ? 0 : 1;
    auto steps =
        static_cast<uint32_t>((position < 0 ? -position : position - size + 1) - repeats_edge);
    if (steps >= period) steps %= static_cast<uint32_t>(period);
    inward = steps < size && border != Border::Circular ? steps : period - repeats_edge - steps;
  }
  return position < 0 ? inward : size - 1 - inward;
}

THOPS_INLINE int64_t source_of(Border border, int64_t size, int64_t position) {
  const bool is_inside = static_cast<uint64_t>(position) < static_cast<uint64_t>(size);
  return is_inside ? position : source_outside(border, size, position);
}

// From `begin` up to, but not including, `end`.
struct Range {
  int64_t begin;
  int64_t end;
};

// The part of `positions` in which every source, and the constant, makes its first appearance.
THOPS_INLINE Range without_repeats(Border border, int64_t size, Range positions) {
  if (is_periodic(border)) {
    return {positions.begin, lesser(positions.end, positions.begin + period_of(border, size))};
  }
  return {greater<int64_t>(positions.begin, -1), lesser(positions.end, size + 1)};
}

// The positions in a range that hold one source: an evenly spaced run, and its mirror image.
class Copies {
 public:
  THOPS_INLINE Copies(Border border, int64_t size, int64_t source, Range range) {
    if (!is_periodic(border)) {
      const bool extends = border == Border::Replicate;
      first_ = extends && source == 0 ? range.begin : greater(source, range.begin);
      const int64_t end = extends && source == size - 1 ? range.end : lesser(source + 1, range.end);
      direct_ = greater<int64_t>(end - first_, 0);
      return;
    }
    step_ = period_of(border, size);
    direct_ = find_run(source, range, first_);
    if (border == Border::Symmetric) mirrored_ = find_run(-1 - source, range, first_mirrored_);
    if (border == Border::Reflect && source > 0 && source < size - 1) {
      mirrored_ = find_run(-source, range, first_mirrored_);
    }
  }

  THOPS_INLINE int64_t count() const { return direct_ + mirrored_; }

  THOPS_INLINE int64_t operator[](int64_t index) const {
    return index < direct_ ? first_ + index * step_ : first_mirrored_ + (index - direct_) * step_;
  }

 private:
  // Rounds down. Unless the range is longer than the image, comparisons are enough.
  THOPS_INLINE int64_t periods_in(int64_t distance) const {
    if (distance >= -step_ && distance < 2 * step_) return distance < 0 ? -1 : distance >= step_;
    return distance >= 0 ? distance / step_ : -ceil_div(-distance, step_);
  }

  THOPS_INLINE int64_t find_run(int64_t one, Range range, int64_t& first) const {
    const int64_t skipped = periods_in(range.begin - 1 - one);
    first = one + (skipped + 1) * step_;
    return periods_in(range.end - 1 - one) - skipped;
  }

  int64_t step_ = 1;
  int64_t first_ = 0;
  int64_t direct_ = 0;
  int64_t first_mirrored_ = 0;
  int64_t mirrored_ = 0;
};

}  // namespace thops
