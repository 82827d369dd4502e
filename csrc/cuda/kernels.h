#pragma once

#include "core/fold.h"
#include "core/mode.h"
#include "core/permute.h"
#include "core/select.h"
#include "core/topk.h"
#include "cuda/context.h"

// The CUDA entry points. Each queues its work on the context's stream and returns.
namespace thops::cuda {

void mode(Context& context, const ModeProblem& problem);
void select(Context& context, const SelectProblem& problem);
void topk(Context& context, const TopKProblem& problem);
void fold(Context& context, const FoldProblem& problem);
void permute(Context& context, const PermuteProblem& problem);

}  // namespace thops::cuda
