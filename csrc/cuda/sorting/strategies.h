#pragma once

#include "core/sorting/unique.h"
#include "cuda/runtime/context.h"

namespace thops::cuda {

inline constexpr int kKeysPerLane = 8;
inline constexpr int kLongestInWarp = 32 * kKeysPerLane;

void sort_by_warps(Context& context, const SortProblem& problem);
// Declines if a row does not fit in a block.
bool sort_by_blocks(Context& context, const SortProblem& problem);
// The kernels do nothing unless `only_if` is null, or its flag is set by the time that they run.
void sort_by_passes(Context& context, const SortProblem& problem, const uint32_t* only_if);

// Returns a flag on the device, which is set if there were too many values to write any result.
const uint32_t* unique_by_hashing(Context& context, const UniqueProblem& problem);
void unique_by_sorting(Context& context, const UniqueProblem& problem, const uint32_t* only_if);

}  // namespace thops::cuda
