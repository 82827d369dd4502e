#include "core/folds/assemble.h"
#include "cuda/folds/strategies.h"
#include "cuda/primitives/fold/engine.cuh"

namespace thops::cuda {

void fold_logsumexp(Context& context, const FoldProblem& problem) {
  with_logsumexp_fold(problem, [&](const auto& fold) { run_fold(context, fold); });
}

}  // namespace thops::cuda
