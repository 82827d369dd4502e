#pragma once

#include "core/scans/problem.h"
#include "core/strides/index_map.h"
#include "cuda/primitives/block.h"
#include "cuda/runtime/context.h"

// The output is an array of outers × positions × inners. A block scans a box of it, its *tile*,
// which has several outers only if it has all inners.
namespace thops::cuda {

inline constexpr int kMostScanThreads = 512;
inline constexpr int kScannedAtOnce = 8;  // by a thread

// A tile lies in memory as equally long and equally spaced lines.
enum class Lines : uint8_t { One, PerOuter, PerPosition };

// Where a tile of one tensor is in shared memory, in bytes. Each line is as far from a multiple of
// 16 as it is in the tensor, so whole packs can be copied at any alignment.
struct Staging {
  int width;
  int start;
  int outer_step;
  int position_step;
  int line_pitch;
  int64_t line_stride;   // in the tensor
  Divisor packs;         // that a line can touch
  Divisor packs_stored;  // of a line's whole sectors
  bool is_aligned;       // whether all lines are whole sectors
};

// A word's gap after each 128 bytes puts the runs of neighbouring threads in different banks.
THOPS_INLINE uint32_t with_gaps(uint32_t byte) {
  return byte + byte / 128 * 4;
}

struct ScanShape {
  SlicePlan plan;  // with the slices in the output's order
  int64_t all_outers;
  int64_t all_inners;
  bool has_dense_input;
  bool gathers_across;  // if it has not

  int outers;
  Divisor inners;
  // From one tile's first inner to the next's. Memory is slow to write part of a sector, so where
  // rows are not aligned, tiles overlap, and each writes whole sectors.
  int inner_step;
  Divisor slices;
  int length;  // a power of two, and at least 256, if a slice takes several tiles
  Divisor runs;
  Divisor inner_groups;
  Divisor groups;  // of slices
  int64_t tiles;   // along a slice
  int threads;
  int64_t shared_bytes;

  Lines lines;
  Staging input;
  Staging output;  // in the input's place, if that has the same layout
  Staging indices;
  int staged_bytes;
  int spare_bytes;  // after those, for runs that are cut short

  int levels;
  int whole_levels;                  // those whose parents a tile holds whole
  int totals_pitch;                  // between slices in shared memory
  int total_starts[kMaxScanLevels];  // of each level there
  // Where each level's totals start among those that a slice's tiles pass on, and their end.
  int64_t published_starts[kMaxScanLevels + 1];

  ScanShape(const Context& context, const ScanProblem& problem, int state_bytes);

  int64_t blocks() const { return groups.value() * tiles; }
  // The totals, and the bases of all levels but the lowest that has totals.
  int64_t published() const {
    return 2 * published_starts[levels] - published_starts[whole_levels + 1];
  }

 private:
  void cut(int64_t elements, int64_t abreast, int64_t sector, bool may_overlap);
  void stage(const ScanProblem& problem, bool is_in_place);
  Staging add_staging(const void* data, int width);
  void place_totals();
  void choose_threads(int elements_each);
};

}  // namespace thops::cuda
