#pragma once

#include <optional>

#include "cuda/primitives/fold/request.h"

namespace thops::cuda {

inline constexpr int kSlabThreads = 256;
inline constexpr int kMaxSlabLength = 128;

// How by_thread.cuh shares a fold. The input is seen as slabs, each a matrix of positions by
// columns, where a row is a slab of one column. A block takes whole slabs that follow each other in
// memory, as one run, or else some columns of one slab, as a run for each position.
struct SlabShape {
  int64_t columns;
  int64_t slabs;
  Divisor tile_columns;
  Divisor column_tiles;
  int tile_slabs;
  int runs;
  Divisor packs_per_run;
  // In elements of the copy. It keeps each position as far from a pack's start as it is in memory.
  int position_pitch;
  const void* memory_end;
  int log_period;  // of the eight positions that are added first
  int64_t shared_bytes;
};

std::optional<SlabShape> shape_of_slabs(const FoldRequest& request);

}  // namespace thops::cuda
