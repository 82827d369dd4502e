#include "cuda/folds/strategies.h"
#include "cuda/runtime/kernels.h"

namespace thops::cuda {

// The engine chooses between its strategies, which depends on the fold's types.
void fold(Context& context, const FoldProblem& problem) {
  if (is_sum(problem.kind)) return fold_sums(context, problem);
  if (problem.kind == FoldKind::LogSumExp) return fold_logsumexp(context, problem);
  is_extremum(problem.kind) ? fold_extrema(context, problem) : fold_moments(context, problem);
}

}  // namespace thops::cuda
