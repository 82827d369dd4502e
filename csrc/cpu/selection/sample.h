#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

// What a random sample of a slice says about the keys at its ranks (Floyd and Rivest).
namespace thops::cpu::THOPS_ISA {

// A bound this many standard deviations from a rank is wrong for one slice in 4,000.
inline constexpr double kSampleMargin = 3.5;

// A larger sample narrows the bounds, but each of its elements is a cache miss.
inline int64_t sample_size(int64_t length) {
  const double root = std::cbrt(static_cast<double>(length));
  return std::clamp<int64_t>(static_cast<int64_t>(root * root / 2), 256, 1 << 15);
}

// The rank in a sample whose key lies `margin` standard deviations above the slice's at `rank`, or
// below it for a negative margin. It may be outside the sample.
inline int64_t rank_in_sample(int64_t rank, int64_t length, int64_t samples, double margin) {
  const double share = (static_cast<double>(rank) + 0.5) / static_cast<double>(length);
  const double mean = share * static_cast<double>(samples);
  return static_cast<int64_t>(std::floor(mean + margin * (std::sqrt(mean * (1 - share)) + 0.5)));
}

}  // namespace thops::cpu::THOPS_ISA
