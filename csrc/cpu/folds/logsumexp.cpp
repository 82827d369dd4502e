#include "core/folds/assemble.h"
#include "cpu/folds/strategies.h"
#include "cpu/primitives/fold/engine.h"

namespace thops::cpu::THOPS_ISA {

void fold_logsumexp(const FoldProblem& problem) {
  with_logsumexp_fold(problem, [&](const auto& fold) { run_fold(fold); });
}

}  // namespace thops::cpu::THOPS_ISA
