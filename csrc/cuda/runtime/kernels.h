#pragma once

#include "core/base/entry_points.h"
#include "core/folds/problem.h"
#include "core/mode/problem.h"
#include "core/selection/select.h"
#include "core/selection/topk.h"
#include "cuda/runtime/context.h"

// The CUDA entry points. Each queues its work on the context's stream and returns.
namespace thops::cuda {

void mode(Context& context, const ModeProblem& problem);
void select(Context& context, const SelectProblem& problem);
void topk(Context& context, const TopKProblem& problem);
void fold(Context& context, const FoldProblem& problem);
void permute(Context& context, const PermuteProblem& problem);
void gaussian_weights(Context& context, const GaussianProblem& problem);
void linear_filter(Context& context, const LinearProblem& problem);
void weight_gradient(Context& context, const WeightGradientProblem& problem);
void rank_filter(Context& context, const RankProblem& problem);
void find_sources(Context& context, const SourcesProblem& problem);
void scatter_to_sources(Context& context, const ScatterProblem& problem);
void bilateral_filter(Context& context, const BilateralProblem& problem);
void bilateral_gradient(Context& context, const BilateralGradientProblem& problem);
void blake3(Context& context, const Blake3Problem& problem);
void blake3_list(Context& context, const Blake3ListProblem& problem);
void fused(Context& context, const FusedProblem& problem);

}  // namespace thops::cuda
