#pragma once

#include "core/primitives/fold/order.h"
#include "cuda/primitives/block.h"

// How the blocks and threads of by_teams.cuh share a fold.
namespace thops::cuda {

class Context;

inline constexpr int kFoldLoads = kLeafLength / kWarpSize;
inline constexpr int kMaxBlockLeaves = 512;

// Sixteen 8-byte elements need more registers than the threads of a full block get.
constexpr int max_fold_threads(int element_bytes) {
  return element_bytes == 8 ? 512 : kMaxBlockThreads;
}

// A block has 2^log_slices x 2^log_groups teams. It folds 2^log_leaves neighbouring leaves of each
// of its slices, 2^log_groups at a time.
struct FoldShape {
  int log_team;
  int log_slices;
  int log_groups;
  int log_leaves;
  bool across;  // whether neighbouring threads read neighbouring slices
  uint32_t slice_tiles;
  uint32_t parts;  // blocks per slice

  int log_threads() const { return log_team + log_slices + log_groups; }

  // Nothing that is handed over is larger than a State.
  template <class State>
  int64_t shared_bytes() const {
    return shared_bytes_for<State>(1 << (log_slices + log_leaves)) +
           shared_bytes_for<State>(across ? (1 << log_threads()) + kWarpSize : 0);
  }
};

THOPS_KERNELS_API FoldShape shape_of_fold(const Context& context, const SlicePlan& plan,
                                          int element_bytes);

}  // namespace thops::cuda
