#pragma once

#include "core/fusion/graph.h"

// The reductions of a fused program, over terms that lie in a buffer.
namespace thops::cpu::THOPS_ISA {

inline constexpr int kMaxStateBytes = 16;

// Terms of some slabs, each a matrix of positions by columns. Each column is a part of a slice that
// starts with a leaf. With several columns, a vector may be read past the end.
struct TermBox {
  const std::byte* terms;
  int64_t slabs;
  int64_t positions;
  int64_t columns;
};

// States lie leaf by leaf, with one for each slice.
struct Reducer {
  // `scratch` has kMaxStateBytes for each term of half a leaf and for 64 more, in each column.
  void (*fold_leaves)(const TermBox& box, int64_t first_leaf, std::byte* states,
                      std::byte* scratch);
  void (*finish)(std::byte* states, int64_t slices, int64_t length, std::byte* results);
};

Reducer reducer_for(fuse::Op op, DType terms);

}  // namespace thops::cpu::THOPS_ISA
