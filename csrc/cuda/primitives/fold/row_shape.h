#pragma once

#include <optional>

#include "cuda/primitives/fold/request.h"

namespace thops::cuda {

inline constexpr int kRowThreads = 128;

// How by_rows.cuh shares a fold: each leaf of each row has a team within a warp.
struct RowShape {
  int log_team;
  int leaf_length;
  Divisor leaves;
  uint32_t teams;
  const void* memory_end;
};

// None unless each slice lies in one run of memory.
std::optional<RowShape> shape_of_rows(const FoldRequest& request);

}  // namespace thops::cuda
