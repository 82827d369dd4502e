#pragma once

#include <optional>

#include "cuda/primitives/fold/request.h"

namespace thops::cuda {

inline constexpr int kPacksPerThread = 8;
inline constexpr int kMaxPackThreads = 512;

// How the blocks and threads of by_packs.cuh share a fold.
//
// The input is seen as slabs, each a matrix of positions by columns; a row is a slab of one column.
// A block's tile has some leaves of some columns of some slabs. Positions that are a `period` apart
// are the first to be added, and the period is such that they have the same place in their packs.
// So a thread loads up to kPacksPerThread whole packs, one for each period, however the columns are
// aligned. Where the order is free it loads more, in batches.
struct PackShape {
  int leaf_length;
  int64_t leaves;
  int log_period;
  uint64_t period_bytes;
  int periods;  // in the longest leaf
  // Whether the positions of a period follow each other in memory. A run is then a period of all
  // columns, and otherwise one position of the tile's.
  bool is_dense;
  int run_length;
  Divisor packs_per_run;

  Divisor tile_columns;
  Divisor tile_leaves;
  int log_tile_leaves;  // rounded up
  int tile_slabs;
  Divisor column_tiles;
  Divisor parts;  // tiles along a slice

  int64_t columns;
  int64_t slabs;
  const void* memory_end;
  // For slices through two dims: after each stretch of positions, memory skips this many elements.
  Divisor stretch;
  int64_t skip;

  int threads;
  int64_t blocks;

  // What the threads of a block leave for each other: one for each position of a period.
  int shares() const {
    return static_cast<int>(tile_slabs * tile_leaves.value() * tile_columns.value()) << log_period;
  }
};

// None if memory runs neither along the slices nor across them.
std::optional<PackShape> shape_of_packs(const FoldRequest& request, bool is_order_free,
                                        int64_t most_shares);

}  // namespace thops::cuda
