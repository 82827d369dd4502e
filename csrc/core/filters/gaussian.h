#pragma once

#include <cmath>
#include <cstdint>
#include <limits>

#include "core/filters/numbers.h"
#include "core/primitives/key_hash.h"

// The weights of a Gaussian along one dim, with the same bits on both devices.
namespace thops {

// e^x for x <= 0, within 0.52 units in the last place. The C libraries of the two devices differ.
THOPS_INLINE double exp_of_negative(double x) {
  if (!(x > -746)) return std::isnan(x) ? x : 0;
  // ln 2 in two parts, the first short enough that its multiples are exact
  constexpr double kLn2High = 0x1.62e42fefa38p-1;
  constexpr double kLn2Low = 0x1.ef35793c7673p-45;
  const double power = std::rint(x * 1.4426950408889634);
  const double rest = x - power * kLn2High;
  double series = 1;
  for (int n = 15; n > 3; --n) series = std::fma(series, rest / n, 1.0);
  // The terms up to the square are added without error, and the small ones join those errors.
  const double half_square = rest * rest / 2;
  const double linear = 1 + rest;
  const double quadratic = linear + half_square;
  const double small = (1 - linear + rest) + (linear - quadratic + half_square) +
                       std::fma(rest, rest / 2, -half_square) + half_square * (rest / 3) * series;
  const double result = quadratic + std::fma(quadratic + small, -power * kLn2Low, small);
  return std::ldexp(result, static_cast<int>(power));
}

struct GaussianProblem {
  const double* sigma;
  int size;
  bool works_in_double;
  int result_bits;      // of the filtered image's dtype
  void* weights;        // in the working type
  int64_t samples = 1;  // each with its own sigma, and a row of the weights

  THOPS_INLINE GaussianProblem of_sample(int64_t sample) const {
    return {sigma + sample, size, works_in_double, result_bits,
            static_cast<char*>(weights) + sample * size * (works_in_double ? 8 : 4)};
  }

  // A sigma on a GPU cannot be checked, so a bad one gives NaN.
  THOPS_INLINE double height(int tap) const {
    if (!(*sigma >= 0) || std::isinf(*sigma)) return NAN;
    const int offset = tap - size / 2;
    const double sigmas = offset / *sigma;
    return offset == 0 ? 1 : exp_of_negative(-0.5 * sigmas * sigmas);
  }

  THOPS_INLINE void write_weights(const double* heights) const {
    if (works_in_double) return write_as(heights, static_cast<double*>(weights));
    write_as(heights, static_cast<float*>(weights));
  }

 private:
  static constexpr int kMaxAttempts = 32;
  static constexpr int kMaxSteps = 6;

  // What the filter makes of a constant image.
  template <class Work>
  THOPS_INLINE Work response(const Work* taps, Work level) const {
    Work sum = 0;
    for (int tap = 0; tap < size; ++tap) sum = std::fma(taps[tap], level, sum);
    return sum;
  }

  template <class Work>
  THOPS_INLINE void scale(Work* taps, double factor) const {
    for (int tap = 0; tap < size; ++tap) taps[tap] = static_cast<Work>(taps[tap] * factor);
  }

  template <class Work>
  THOPS_INLINE void write_as(const double* heights, Work* taps) const {
    double total = 0;
    for (int tap = 0; tap < size; ++tap) total += heights[tap];
    for (int tap = 0; tap < size; ++tap) taps[tap] = static_cast<Work>(heights[tap] / total);
    const bool is_narrower = result_bits < 8 * static_cast<int>(sizeof(Work));
    const double error = std::abs(response<Work>(taps, 1) - 1.0);
    // Rounding to a narrow result hides a small error.
    if (std::isnan(error) || (is_narrower && error < std::ldexp(0.125, -result_bits))) return;
    balance(taps);
  }

  // Nudges the weights until ones give exactly 1, and the largest number does not overflow. Every
  // step of the sum is monotonic, so [0, 1] then maps into itself.
  template <class Work>
  THOPS_INLINE void balance(Work* taps) const {
    constexpr Work kEpsilon = std::numeric_limits<Work>::epsilon();
    constexpr Work kLargest = std::numeric_limits<Work>::max();
    Work& centre = taps[size / 2];
    for (int attempt = 1;; ++attempt) {
      Work excess = response<Work>(taps, 1) - 1;
      for (int step = 1; step <= kMaxSteps && excess != 0; ++step) {
        if (std::abs(excess) > centre / 1024 && step <= kMaxSteps / 2) {
          scale(taps, 1 / (1.0 + excess));  // too much for one weight of a long window to bear
        } else {
          centre = greater<Work>(centre - (step % 3 == 0 ? excess / 2 : excess), 0);
        }
        excess = response<Work>(taps, 1) - 1;
      }
      if (excess == 0 && (attempt >= kMaxAttempts || response(taps, kLargest) <= kLargest)) return;
      if (attempt == 2 * kMaxAttempts) break;
      // Moving each pair of weights by about its last place makes the roundings fall in another
      // way.
      for (int tap = 0; tap < size; ++tap) {
        const uint32_t hash = hash_key(std::abs(tap - size / 2), attempt * 0x01000193U);
        taps[tap] *= 1 + (static_cast<int>(scale_hash(hash, 3)) - 1) * kEpsilon;
      }
    }
    for (double step = kEpsilon; response<Work>(taps, 1) > 1; step *= 2) scale(taps, 1 - step);
  }
};

}  // namespace thops
