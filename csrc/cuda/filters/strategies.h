#pragma once

#include "core/filters/bilateral_gradient.h"
#include "core/filters/linear.h"
#include "core/filters/rank_gradient.h"
#include "cuda/runtime/context.h"

// Those that return a bool do nothing, and return false, for a problem that is not theirs.
// Weights are on the device, or in the problem.
namespace thops::cuda {

bool separable_by_tiles(Context& context, const LinearProblem& problem);

bool separable_by_strips(Context& context, const LinearProblem& problem,
                         const CudaSeparableTuning& tuning);
bool separable_by_warps(Context& context, const LinearProblem& problem);
bool dense_by_tiles(Context& context, const LinearProblem& problem);

// `met_lossy` is null for integers. Kernels set it if they read a -0 or a NaN.
void extremum_by_tiles(Context& context, const RankProblem& problem, bool is_minimum,
                       int* met_lossy);
// The window is along one axis.
void extremum_by_scans(Context& context, const RankProblem& problem, bool is_minimum,
                       int* met_lossy);
bool extremum_by_strips(Context& context, const RankProblem& problem, bool is_minimum,
                        int* met_lossy);
bool median_by_strips(Context& context, const RankProblem& problem, int* met_lossy);
void rank_by_network(Context& context, const RankProblem& problem, int* met_lossy);
bool rank_by_walk(Context& context, const RankProblem& problem, int* met_lossy);

// The longest side, along x or y, that extremum_by_tiles takes.
inline constexpr int kMaxTiledExtremum = 32;

bool bilateral_by_tiles(Context& context, const BilateralProblem& problem);

}  // namespace thops::cuda
