#pragma once

#include <cmath>

#include "core/regions/runs.h"

// The distance transform goes a dim at a time, from the last. Along x it looks at bits. Along each
// other dim, a pixel takes the best of the nearest zeros that the pixels of its column have so far.
// The first best place never goes back as the pixel goes on, so the middle pixel of a stretch
// splits the candidates of the others.
//
// Squared distances are *costs*, which are integers. Every device and method therefore finds the
// same zero.
namespace thops {

template <class Word>
struct alignas(16) ZeroWord {
  Word zeros;
  int before;  // the position of the last zero in earlier words, or -1
  int after;   // of the first in later ones, or INT32_MAX
};

// A cost that no zero has. The sum of it and any other fits the type.
template <class Cost>
inline constexpr Cost kNoCost = Cost{1} << (8 * sizeof(Cost) - 2);

// A zero's coordinates along x and y, as bits of one number.
inline constexpr int kNoZero = -1;

// The column of the nearer of two zeros on either side of `x`, which may lie outside its row.
THOPS_INLINE int nearer_in_row(int x, int left, int right, int width) {
  const bool takes_left = left >= 0 && (right >= width || x - left <= right - x);
  return takes_left ? left : (right < width ? right : kNoZero);
}

struct DistancePlan : DistanceProblem {
  int64_t weights[3];  // of the squared steps
  int x_bits;
  bool is_isotropic;
  bool has_narrow_costs;

  explicit DistancePlan(const DistanceProblem& problem);

  // If not, a pass gives the next only its costs.
  THOPS_INLINE bool follows_zeros() const {
    return indices != nullptr || !is_isotropic || !has_narrow_costs;
  }

  // From a pixel to a zero in its own plane.
  template <class Cost>
  THOPS_INLINE Cost cost_of(int zero, int y, int x) const {
    if (zero == kNoZero) return kNoCost<Cost>;
    const Cost dy = (zero >> x_bits) - y;
    const Cost dx = x_of(zero) - x;
    return static_cast<Cost>(weights[1]) * dy * dy + static_cast<Cost>(weights[2]) * dx * dx;
  }

  template <class Cost>
  THOPS_INLINE Cost cost_in_row(int zero, int x) const {
    const Cost dx = zero - x;
    return zero == kNoZero ? kNoCost<Cost> : static_cast<Cost>(weights[2]) * dx * dx;
  }

  THOPS_INLINE int x_of(int zero) const { return zero & static_cast<int>((1U << x_bits) - 1); }

  template <class Cost>
  THOPS_INLINE double distance_at(Cost cost) const {
    return cost >= kNoCost<Cost> ? INFINITY : std::sqrt(static_cast<double>(cost)) * sampling[2];
  }

  THOPS_INLINE void write_distance(int position, double distance) const {
    if (is_double) {
      static_cast<double*>(distances)[position] = distance;
    } else {
      static_cast<float*>(distances)[position] = static_cast<float>(distance);
    }
  }

  // For an image of one dim.
  THOPS_INLINE void write_in_row(int position, int x, int zero) const {
    if (indices != nullptr) indices[position] = zero;
    write_distance(position,
                   zero == kNoZero ? INFINITY : greater(x - zero, zero - x) * sampling[2]);
  }

  // For a pixel whose nearest zero is `zero` in plane `zero_z`.
  THOPS_INLINE void write(int position, int z, int y, int x, int zero_z, int zero) const {
    const int zero_y = zero >> x_bits;
    if (indices != nullptr)
      indices[position] = zero == kNoZero ? -1 : (zero_z * height + zero_y) * width + x_of(zero);
    if (zero == kNoZero) return write_distance(position, INFINITY);
    const auto square = [&](int steps, int dim) THOPS_INLINE_LAMBDA {
      const double length = is_isotropic ? steps : steps * sampling[dim];
      return length * length;
    };
    const double root =
        std::sqrt(square(zero_z - z, 0) + square(zero_y - y, 1) + square(x_of(zero) - x, 2));
    write_distance(position, is_isotropic ? root * sampling[2] : root);
  }
};

// One pass along y or z. Columns are `inner` apart, and there are `outer` such groups.
struct ColumnPass {
  bool is_along_z;
  int length;
  int inner;
  int outer;
  int64_t weight;
  const int* earlier;  // the results of the pass along y, for that along z
  int* results;        // null for the last pass

  static ColumnPass along_y(const DistancePlan& plan, int* results) {
    return {false,           plan.height, plan.width, plan.images * plan.depth,
            plan.weights[1], nullptr,     results};
  }

  static ColumnPass along_z(const DistancePlan& plan, const int* earlier) {
    return {true,    plan.depth, plan.height * plan.width, plan.images, plan.weights[0],
            earlier, nullptr};
  }
};

}  // namespace thops
