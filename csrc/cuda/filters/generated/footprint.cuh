#pragma once

#include <cstdint>

// A Shape's footprint has a bit for each element of the window, by y, then z, then x.
namespace thops::cuda {

template <int Words>
struct FootprintBits {
  uint32_t words[Words];

  __device__ constexpr uint32_t word(int index) const {
    return index >= 0 && index < Words ? words[index] : 0;
  }
};

// The 32 bits from `first` on, which may be down to -31.
template <class Shape>
__device__ __forceinline__ uint32_t taken_from(int first) {
  if (!Shape::kHasFootprint) return ~0U;
  constexpr auto kBits = Shape::kFootprint;
  const uint64_t both = uint64_t{kBits.word((first >> 5) + 1)} << 32 | kBits.word(first >> 5);
  return static_cast<uint32_t>(both >> (first & 31));
}

template <class Shape>
__device__ __forceinline__ bool is_taken(int z, int y, int x) {
  return (taken_from<Shape>((y * Shape::kWindowZ + z) * Shape::kWindowX + x) & 1) != 0;
}

}  // namespace thops::cuda
