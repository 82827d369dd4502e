#pragma once

#include "core/scans/problem.h"
#include "core/strides/index_map.h"

// A block scans a *tile*: the same stretch of a few slices, with a thread for each run.
namespace thops::cuda {

// How the threads of a block share a tile's elements when they read or write them.
enum class Walk : uint8_t {
  Along,   // neighbours take neighbouring elements of a slice
  Across,  // neighbours take neighbouring slices
  Flat,    // the tile is one piece of memory, laid out as it is in shared memory
};

struct ScanShape {
  Divisor slices;  // of a tile
  Divisor runs;    // of each of those; a multiple of 16 if a slice takes several tiles
  Divisor groups;  // of slices
  int64_t tiles;   // along a slice
  int pitch;       // of slices in shared memory
  int levels;
  Walk input_walk;
  Walk output_walk;
  // Where each level's totals start among those that a slice's tiles pass on, and their end.
  int64_t level_starts[kMaxScanLevels + 1];

  ScanShape(const SlicePlan& plan, int most_threads);

  int threads() const;
  int64_t blocks() const { return groups.value() * tiles; }
  int64_t published() const { return level_starts[levels]; }
};

}  // namespace thops::cuda
