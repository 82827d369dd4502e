#pragma once

#include <string>

#include "core/base/arithmetic.h"
#include "core/fusion/kernel.h"

namespace thops::cuda {

inline constexpr int kFusedThreads = 128;
// A warp of a tile covers 8 rows of 4 packs, so that it uses whole sectors along either dim.
inline constexpr int kTileRows = 8;
inline constexpr int kTilePacks = kFusedThreads / kTileRows;

// All that a kernel's code depends on besides its program. Sizes, strides and numbers are not in
// it.
struct FusedVariant {
  enum Access : uint8_t {
    kByValue,
    kDense,   // aligned, and laid out as the outputs are
    kRows,    // aligned, and contiguous along the innermost dim
    kRepeat,  // constant along it
    kGather,
  };

  uint8_t architecture;  // 90 for sm_90
  uint8_t has_wide_index;
  uint8_t rank;
  uint8_t pack;       // elements
  uint8_t packs;      // a thread
  uint8_t tiled_dim;  // along which an input is contiguous, if not the innermost; else 0
  Access access[fuse::kMaxOperands];

  // Blocks count through the tiles of each dim, or threads through its elements.
  int64_t radix(int dim, int64_t size) const {
    if (tiled_dim == 0) return size;
    return ceil_div(size, dim == 0 ? kTilePacks * pack : dim == tiled_dim ? kTileRows * packs : 1);
  }
};

FusedVariant choose_variant(const FusedProblem& problem, int architecture);

// The kernel has one argument, an array of 64-bit words. These are their positions.
struct FusedWords {
  int inputs;
  int outputs;
  int rank;

  FusedWords(const fuse::Kernel& kernel, int rank)
      : inputs(static_cast<int>(kernel.inputs.size())),
        outputs(static_cast<int>(kernel.outputs.size())),
        rank(rank) {}

  static constexpr int kCount = 0;
  int size(int dim) const { return 1 + dim; }
  int radix(int dim) const { return size(rank) + dim; }
  int reciprocal(int dim) const { return radix(rank) + dim; }
  int output(int index) const { return reciprocal(rank) + index; }
  int input(int index) const { return output(outputs) + index; }  // its address, or its value
  int stride(int index, int dim) const { return input(inputs) + index * rank + dim; }
  int total() const { return stride(inputs, 0); }
};

// The CUDA source of a kernel named `thops_fused`. No text of the user's goes into it.
std::string generate_source(const fuse::Kernel& kernel, const FusedVariant& variant);

}  // namespace thops::cuda
