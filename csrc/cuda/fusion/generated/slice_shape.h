#pragma once

#include "core/primitives/fold/order.h"
#include "cuda/primitives/block.h"

namespace thops::cuda {

// How the blocks and threads of a program along slices share its elements. A kernel is compiled for
// one shape.
//
// A team of threads holds a leaf of core/primitives/fold/order.h, and its members take the leaf's
// packs in turn. So the first additions of that order stay within a thread. A block's threads count
// through the columns, the members, the leaves and the slabs, from the fastest.
struct SliceShape {
  int is_across;  // whether packs and columns run across the slices; otherwise there is one column
  int pack;       // elements
  int packs;      // of a thread, along a leaf
  int team;
  int leaves;  // of a block, along a slice
  int columns;
  int slabs;
  int groups;    // how often a thread has all that, for other slices
  int cluster;   // blocks that share a slice through each other's shared memory
  int is_split;  // whether each round is a launch, so that a slice may have any number of blocks

  int is_whole;  // whether all the packs of all threads exist
  int is_tight;  // whether only a thread's last pack may not
  int has_steps;
  int is_ragged_at;  // the problem's ragged_dim
  int slice_rank;
  int rank;
  int inner;  // the slices that lie side by side in a staged operand
  int has_wide_index;

  THOPS_INLINE constexpr int along() const { return is_across != 0 ? 1 : pack; }
  THOPS_INLINE constexpr int side() const { return is_across != 0 ? pack : 1; }
  THOPS_INLINE constexpr int threads() const { return slabs * leaves * team * columns; }
  THOPS_INLINE constexpr int thread_slices() const { return groups * side(); }
  THOPS_INLINE constexpr int thread_elements() const { return groups * packs * pack; }
  THOPS_INLINE constexpr int tile_slices() const { return thread_slices() * slabs * columns; }
  THOPS_INLINE constexpr int leaf_span() const { return packs * team * along(); }
  THOPS_INLINE constexpr int block_span() const { return leaves * leaf_span(); }

  // The leaves that a warp merges by itself, into one entry.
  THOPS_INLINE constexpr int warp_leaves() const {
    return is_across != 0 ? 1 : lesser(leaves, kWarpSize / team);
  }
  THOPS_INLINE constexpr int block_entries() const { return leaves / warp_leaves(); }
  THOPS_INLINE constexpr int entries() const { return block_entries() * cluster; }

  // Whether the members of a team meet in shared memory, and not by shuffles.
  THOPS_INLINE constexpr bool teams_use_memory() const { return is_across != 0 && team > 1; }
  // There, each member has a row. The gap keeps the lanes that read a column in different banks.
  THOPS_INLINE constexpr int meeting_pitch() const {
    return static_cast<int>(round_up(tile_slices() * leaves, kWarpSize)) + 4;
  }
  // A board has the entries of the tile's slices, in each block's shared memory.
  THOPS_INLINE constexpr bool uses_boards() const {
    return is_split == 0 && (entries() > 1 || teams_use_memory());
  }
};

// How a kernel reaches an operand that has a value for each element.
enum class Access : uint8_t {
  Packed,    // aligned, and contiguous along a pack
  Repeated,  // constant along it
  Strided,
  // The tile is one run of it, which the block moves through shared memory in aligned pieces.
  Staged,
};

// The kernel has one argument, an array of 64-bit words. These are their positions.
struct SliceWords {
  int rank;

  enum : uint8_t {
    kLength,
    kSlices,
    kTiles,
    kParts,  // blocks along a slice
    kSteps,
    kExtent,
    kElements,  // of a staged operand
    kTotals,    // of a split kernel: 8 bytes for each reduction, step and slice
    kEntries,   // and kEntryBytes for each reduction of a round, step, slice and entry
    kZero,
    kFirstDim
  };
  static constexpr int kEntryBytes = 16;

  THOPS_INLINE constexpr int size(int dim) const { return kFirstDim + 2 * dim; }
  THOPS_INLINE constexpr int reciprocal(int dim) const { return size(dim) + 1; }
  // Or the value of one that comes that way
  THOPS_INLINE constexpr int address(int operand) const {
    return size(rank) + operand * (rank + 2);
  }
  THOPS_INLINE constexpr int step_stride(int operand) const { return address(operand) + 1; }
  THOPS_INLINE constexpr int stride(int operand, int dim) const {
    return address(operand) + 2 + dim;
  }
};

}  // namespace thops::cuda
