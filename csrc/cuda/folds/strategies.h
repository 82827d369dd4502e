#pragma once

#include "core/folds/problem.h"
#include "cuda/runtime/context.h"

namespace thops::cuda {

void fold_sums(Context& context, const FoldProblem& problem);
void fold_moments(Context& context, const FoldProblem& problem);
void fold_logsumexp(Context& context, const FoldProblem& problem);
void fold_extrema(Context& context, const FoldProblem& problem);

}  // namespace thops::cuda
