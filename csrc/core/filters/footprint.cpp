#include "core/filters/footprint.h"

#include <algorithm>

namespace thops {

std::vector<FootprintRun> runs_of(const Stencil& stencil, const uint8_t* mask) {
  const int width = stencil.axes[kX].window;
  std::vector<FootprintRun> runs;
  for (int z = 0; z < stencil.axes[kZ].window; ++z) {
    for (int y = 0; y < stencil.axes[kY].window; ++y) {
      if (mask == nullptr) {
        runs.push_back({z, y, 0, width});
        continue;
      }
      for (int x = 0; x < width; ++x) {
        if (mask[x] == 0) continue;
        if (x == 0 || mask[x - 1] == 0) runs.push_back({z, y, x, 0});
        ++runs.back().length;
      }
      mask += width;
    }
  }
  return runs;
}

std::vector<uint8_t> mask_of(const Stencil& stencil, Footprint footprint) {
  const auto& [z, y, x] = stencil.axes;
  std::vector<uint8_t> mask(stencil.window_count(), footprint.count == 0);
  for (const FootprintRun& run : footprint)
    std::fill_n(&mask[(int64_t{run.z} * y.window + run.y) * x.window + run.x], run.length, 1);
  return mask;
}

std::vector<FootprintRun> by_falling_length(Footprint footprint, int longest) {
  std::vector<FootprintRun> pieces;
  for (const FootprintRun& run : footprint) {
    const int length = lesser(run.length, longest);
    // The last piece overlaps the one before, which an extremum does not mind.
    for (int start = 0; start < run.length; start += length)
      pieces.push_back({run.z, run.y, run.x + lesser(start, run.length - length), length});
  }
  std::ranges::sort(pieces, std::greater(), &FootprintRun::length);
  return pieces;
}

}  // namespace thops
