#include "core/folds/assemble.h"
#include "cpu/folds/strategies.h"
#include "cpu/primitives/fold/engine.h"

namespace thops::cpu::THOPS_ISA {

void fold_peaks(const FoldProblem& problem) {
  with_peak_fold<int16_t>(problem, [&](const auto& fold) { run_fold(fold); });
}

}  // namespace thops::cpu::THOPS_ISA
