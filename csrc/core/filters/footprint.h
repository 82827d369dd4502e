#pragma once

#include <cstdint>
#include <vector>

#include "core/filters/stencil.h"

// The elements of a window that a filter takes, as runs along x.
namespace thops {

inline constexpr int64_t kMaxFootprint = 1 << 24;  // elements of its window

// Its coordinates count from the window's first corner.
struct alignas(16) FootprintRun {
  int z;
  int y;
  int x;
  int length;
};

// The runs are in row-major order. A problem brings them in the host's memory.
struct Footprint {
  const FootprintRun* runs = nullptr;
  int count = 0;

  Footprint() = default;
  THOPS_INLINE Footprint(const FootprintRun* first, int64_t size)
      : runs(first), count(static_cast<int>(size)) {}
  explicit Footprint(const std::vector<FootprintRun>& all)
      : Footprint(all.data(), std::ssize(all)) {}

  THOPS_INLINE const FootprintRun* begin() const { return runs; }
  THOPS_INLINE const FootprintRun* end() const { return runs + count; }

  int64_t elements() const {
    int64_t total = 0;
    for (const FootprintRun& run : *this) total += run.length;
    return total;
  }
};

// Of a contiguous mask with the shape of the stencil's window, or of all of it if `mask` is null.
std::vector<FootprintRun> runs_of(const Stencil& stencil, const uint8_t* mask);

// The inverse: 1 for each element of the window that is taken. An empty footprint takes all.
std::vector<uint8_t> mask_of(const Stencil& stencil, Footprint footprint);

// The runs cut into pieces of at most `longest` elements, from the longest to the shortest.
std::vector<FootprintRun> by_falling_length(Footprint footprint, int longest);

}  // namespace thops
