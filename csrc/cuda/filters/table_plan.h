#pragma once

#include <vector>

#include "core/filters/footprint.h"
#include "cuda/runtime/context.h"

// The extremum over a footprint (Urbach and Wilkinson, 2008). A tile becomes, in place, a *table*
// of the extrema of ever longer stretches along x. A run is then one or two look-ups. A window that
// no tile can hold is taken a *part* at a time.
namespace thops::cuda {

inline constexpr int kTableThreads = 256;
inline constexpr int kResultsPerThread = 16;
// A warp takes 32 results of a row at a time.
inline constexpr int kSegments = kTableThreads / 32 * kResultsPerThread;
// A table is rewritten this many cells at a time.
inline constexpr int kTableCellsPerThread = 8;
inline constexpr int kTableChunk = kTableThreads * kTableCellsPerThread;

// The tile of segment_tile.cuh.
struct SegmentShape {
  int outputs[kAxes];
  int extents[kAxes];  // with the halo of a part
  int padded_cells;    // with those that a table reads past the end
  int listed_columns;  // all, or none where the rows are too few to pay for a list of their offsets
  bool holds_window;   // in one part
};

// For a kernel that makes about so many look-ups for a result, and needs `more_bytes` beside it.
SegmentShape plan_segments(const Context& context, const Stencil& stencil, int64_t look_ups,
                           int cell_bytes, int64_t more_bytes);

struct TablePlan {
  SegmentShape shape;
  int parts;
  // For each part its corner in the window, and a number of stages. A stage is a list of look-ups,
  // and then one of the further cells that make a cell of the next table. A list is its length and
  // then distances in bytes.
  std::vector<int> program;
};

TablePlan plan_tables(const Context& context, const Stencil& stencil, Footprint footprint,
                      int cell_bytes);

}  // namespace thops::cuda
