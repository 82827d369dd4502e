#pragma once

#include "cpu/primitives/simd.h"
#include "cpu/primitives/slices/slice_cursor.h"
#include "cpu/primitives/slices/slice_memory.h"
#include "cpu/runtime/host.h"

namespace thops::cpu::THOPS_ISA {

// What a tile may take of L2.
inline constexpr int64_t kTileBytes = 512 << 10;

// Memory comes at full speed only in runs of several lines.
inline constexpr int kWidestTileBytes = 512;
inline constexpr int kNarrowestTileBytes = 128;

// How many neighbouring slices to copy at once, if `positions` of each are wanted.
int slices_per_tile(const SlicePlan& plan, int element_bytes, int64_t positions);

// A copy of some positions of neighbouring slices, in which each slice is a row at unit stride.
template <class T>
class RowTile {
 public:
  explicit RowTile(const SliceMemory<T>& memory) : memory_(memory) {}

  // Takes the next `slices` from the cursor, at most slices_per_tile(), with room for `positions`.
  void place(SliceCursor& cursor, int slices, int64_t positions);

  // Copies positions [begin, end) to the rows, from their element `offset` on. Threads may copy
  // different positions at once.
  void copy(int64_t begin, int64_t end, int64_t offset = 0) const;

  const T* row(int slice) const { return rows_.data() + slice * pitch_; }
  SliceOffsets at(int slice) const { return at_[slice]; }

 private:
  static constexpr int kMaxSlices = kWidestTileBytes / sizeof(T);

  const SliceMemory<T>& memory_;
  int64_t pitch_ = 0;
  int runs_ = 0;
  int run_starts_[kMaxSlices + 1];
  SliceOffsets at_[kMaxSlices];
  Buffer<T> rows_;
};

}  // namespace thops::cpu::THOPS_ISA
