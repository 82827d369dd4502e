#pragma once

#include <cstdint>

#include "core/base/arithmetic.h"
#include "core/strides/slice_input.h"

// Folds combine a slice's elements in an order fixed by their positions alone. Users rely on the
// resulting bits, so that order is part of the API:
//
// 1. The slice is cut into leaves of kLeafLength elements; the last is padded with zeros.
// 2. A leaf is folded in halves: element i + 256 is added to element i, then i + 128 to i, and so
//    on. Vector lanes, GPU threads and rows of a matrix can all do this with plain loads.
// 3. Leaf sums are added as a binary tree of neighbours: 0 + 1, 2 + 3, then those pairs, and so on,
//    in float64. Any aligned run of 2^k leaves is a subtree, so the work splits any way.
// 4. Only a sum that overflowed on the way is added again, in the same order, from elements that
//    are scaled down by a power of two.
namespace thops {

inline constexpr int kLeafLength = 512;

enum class FoldKind : uint8_t { Sum, Mean, Spread, Variance, Deviation, LogSumExp, Min, Max };

// Folds are compiled in three groups, to spread the build over cores.
constexpr bool is_sum(FoldKind kind) {
  return kind <= FoldKind::Mean;
}
constexpr bool uses_peak(FoldKind kind) {
  return kind >= FoldKind::LogSumExp;
}

// What a variance subtracts from a slice's elements, after multiplying them by `scale`.
struct Anchor {
  double scale;
  double center;
};

struct FoldProblem {
  SliceInput input;
  SlicePlan positions;  // as in PlannedSlices
  FoldKind kind;
  DType result_dtype = DType::Float64;
  void* values = nullptr;      // null for argmin and argmax
  int64_t* indices = nullptr;  // for Min and Max, if wanted
  double correction = 0;
  // One per slice, for float64 input alone: Spread writes them, Variance and Deviation read them.
  Anchor* anchors = nullptr;

  THOPS_INLINE bool has_one_stride() const { return positions.batch_dims == 1; }

  THOPS_INLINE int64_t offset_of(int64_t position) const {
    return has_one_stride() ? position * input.plan.stride : positions.locate(position).input;
  }

  // An empty slice has one, all padding.
  THOPS_INLINE int64_t leaves() const {
    return greater<int64_t>(ceil_div(input.plan.length, kLeafLength), 1);
  }
};

}  // namespace thops
