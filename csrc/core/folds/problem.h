#pragma once

#include <cstdint>

#include "core/primitives/fold/order.h"
#include "core/strides/slice_input.h"

namespace thops {

enum class FoldKind : uint8_t { Sum, Mean, Spread, Variance, Deviation, LogSumExp, Min, Max };

// Folds are compiled in groups, to spread the build over cores.
constexpr bool is_sum(FoldKind kind) {
  return kind <= FoldKind::Mean;
}
constexpr bool is_extremum(FoldKind kind) {
  return kind >= FoldKind::Min;
}

using Anchor = AnchorOf<double>;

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
};

}  // namespace thops
