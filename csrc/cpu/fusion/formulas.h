#pragma once

#include "core/fusion/sketch.h"

// Loops over contiguous rows that are compiled for the values that the layers compute. They keep
// all steps in registers, where the evaluator takes a pass through L1 for each, and give its bits.
namespace thops::cpu::THOPS_ISA {

inline constexpr int kMostLeaves = 8;

// A slice's value is a row of one.
struct Rows {
  std::byte* data;
  int64_t pitch;  // in bytes
};

struct RowBox {
  Rows leaves[kMostLeaves];
  int64_t rows;
  int64_t count;  // in each
  // Rows that a later loop will want, with elements like the inputs'. Asking for them meanwhile
  // lets memory work while this loop computes. The data may be null.
  Rows wanted_later;
};

using StoreRows = void (*)(const RowBox& box, Rows target, bool adds);
// As Reducer::fold_leaves. It gives up and returns false if a sum overflows.
using FoldRows = bool (*)(const RowBox& box, int64_t first_leaf, std::byte* states);

// These are null if there is no such loop.
StoreRows find_store(const fuse::Sketch& sketch, DType value, DType target);
FoldRows find_fold(const fuse::Sketch& sketch, DType value, fuse::Op reduction);

}  // namespace thops::cpu::THOPS_ISA
