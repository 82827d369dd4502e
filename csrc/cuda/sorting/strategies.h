#pragma once

#include "core/sorting/unique.h"
#include "cuda/primitives/block.h"
#include "cuda/runtime/context.h"

namespace thops::cuda {

inline constexpr int kKeysPerLane = 8;
inline constexpr int kLongestInWarp = 32 * kKeysPerLane;

THOPS_INLINE bool is_wanted(const uint32_t* only_if) {
  return only_if == nullptr || *only_if != 0;
}

// For strategies that take only dtypes of 4 or 8 bytes.
template <class Body>
auto with_wide_key_type(DType dtype, Body body) {
  return width_of(dtype) == 8 ? body(int64_t{}) : body(int32_t{});
}

// For a block that sorts a row. Where rows are few, more threads shorten the wait.
inline int threads_for_row(const Context& context, int64_t rows, int64_t length, int most_each) {
  const int64_t spare = lesser(resident_threads(context) / 2 / rows, length / 3);
  return static_cast<int>(round_up(
      lesser<int64_t>(greater(ceil_div(length, most_each), spare), kMaxBlockThreads), kWarpSize));
}

void sort_by_warps(Context& context, const SortProblem& problem);
// These three decline rows that are too long for them.
bool sort_by_blocks(Context& context, const SortProblem& problem);
bool sort_by_spreading(Context& context, const SortProblem& problem);
bool sort_by_buckets(Context& context, const SortProblem& problem);
void sort_by_passes(Context& context, const SortProblem& problem);

// Returns a flag on the device, which is set if there were too many values to write any result.
const uint32_t* unique_by_hashing(Context& context, const UniqueProblem& problem);
void unique_by_sorting(Context& context, const UniqueProblem& problem);

}  // namespace thops::cuda
