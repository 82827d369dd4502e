#pragma once

#include "core/filter/bilateral_gradient.h"
#include "core/filter/linear.h"
#include "core/filter/rank_gradient.h"
#include "cuda/context.h"

// Those that return a bool do nothing, and return false, if the window is too large for them.
// Weights are on the device, or in the problem.
namespace thops::cuda {

bool separable_by_tiles(Context& context, const LinearProblem& problem);

// Contiguous rows of float32 in and out, and no window along z.
void separable_by_columns(Context& context, const LinearProblem& problem,
                          const CudaSeparableTuning& tuning);

bool dense_by_tiles(Context& context, const LinearProblem& problem);

// `met_lossy` is null for integers. Kernels set it if they read a -0 or a NaN.
void extremum_by_tiles(Context& context, const RankProblem& problem, bool is_minimum,
                       int* met_lossy);
// The window is along one axis.
void extremum_by_scans(Context& context, const RankProblem& problem, bool is_minimum,
                       int* met_lossy);
void rank_by_network(Context& context, const RankProblem& problem, int* met_lossy);
bool rank_by_walk(Context& context, const RankProblem& problem, int* met_lossy);

// The largest windows that extremum_by_tiles takes.
inline constexpr int kMaxTiledExtremum[kAxes] = {7, 32, 32};

bool bilateral_by_tiles(Context& context, const BilateralProblem& problem);

}  // namespace thops::cuda
