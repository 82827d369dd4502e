#pragma once

#include <optional>

#include "core/filters/rank.h"
#include "cuda/runtime/context.h"

// The tile of rank_by_masks.cu or rank_by_brackets.cu, and the tables that describe its windows.
namespace thops::cuda {

inline constexpr int kCellsPerThread = 16;
inline constexpr int kSortBytes = 68;  // for each thread
inline constexpr int kFewestMaskThreads = 64;
inline constexpr int kFewestBracketThreads = 128;
// A thread counts for this many results, whose masks come from few entries of the tables.
inline constexpr int kMaskRows = 4;
inline constexpr int kMaskColumns = 2;
// An entry of a table has a bit for each of these places.
inline constexpr int kPlacesPerGroup = 128;

// The sources of positions that lie less than an image outside it.
struct NearBorder {
  int size;
  int slope;
  int below;  // the source that position 0 would have, by the rule for those below it
  int above;

  THOPS_INLINE int source(int position) const {
    if (position < 0) return below + slope * position;
    return position < size ? position : above + slope * position;
  }
};

struct MaskPlan {
  Stencil stencil;
  NearBorder borders[kAxes];
  bool is_near;  // whether those are enough
  int threads;
  int outputs[kAxes];
  Divisor tiles[kAxes];
  Divisor reaches[kAxes];  // with the halo
  int pixels;
  Divisor extents[kAxes];  // the same, but with brackets the pixels of every window count as one
  int cells;

  // Results form a grid, with a table for each of its axes. A cell's bit is set in the `spans`
  // entries up to its own. A signal is folded into a grid, with a whole number of rows to a window.
  bool is_signal;
  Divisor window;
  Divisor fold;
  Divisor rows_per_window;
  int grid[kAxes];
  int spans[kAxes];
  int table_starts[kAxes + 1];  // among a group's entries, in multiples of a warp
  Divisor row_runs;
  Divisor column_runs;
  int groups_per_round;
  int64_t shared_bytes;
  int64_t blocks;
  double cost;  // in instructions of single threads
};

enum class Sorted : uint8_t { Tile, Bracket };

// Empty if no tile fits.
std::optional<MaskPlan> plan_masks(const Context& context, const Stencil& given, int element_bytes,
                                   Sorted sorted);

}  // namespace thops::cuda
