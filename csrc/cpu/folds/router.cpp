#include "cpu/folds/strategies.h"
#include "cpu/runtime/kernels.h"

namespace thops::cpu::THOPS_ISA {

// The engine chooses between its strategies, which depends on the fold's types.
void fold(const FoldProblem& problem) {
  if (is_sum(problem.kind)) return fold_sums(problem);
  if (problem.kind >= FoldKind::Min && problem.indices == nullptr &&
      !is_floating(problem.input.dtype))
    return fold_integer_extrema(problem);
  uses_peak(problem.kind) ? fold_peaks(problem) : fold_moments(problem);
}

}  // namespace thops::cpu::THOPS_ISA
