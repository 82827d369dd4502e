#include "cpu/folds/strategies.h"
#include "cpu/runtime/kernels.h"

namespace thops::cpu::THOPS_ISA {

// The engine chooses between its strategies, which depends on the fold's types.
void fold(const FoldProblem& problem) {
  if (is_sum(problem.kind)) return fold_sums(problem);
  if (problem.kind == FoldKind::LogSumExp) return fold_logsumexp(problem);
  if (is_extremum(problem.kind) && problem.indices == nullptr && !is_floating(problem.input.dtype))
    return fold_integer_extrema(problem);
  is_extremum(problem.kind) ? fold_peaks(problem) : fold_moments(problem);
}

}  // namespace thops::cpu::THOPS_ISA
