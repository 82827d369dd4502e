#pragma once

#include "core/folds/problem.h"

namespace thops::cpu::THOPS_ISA {

void fold_sums(const FoldProblem& problem);
void fold_moments(const FoldProblem& problem);
void fold_peaks(const FoldProblem& problem);

inline void fold(const FoldProblem& problem) {
  if (is_sum(problem.kind)) return fold_sums(problem);
  uses_peak(problem.kind) ? fold_peaks(problem) : fold_moments(problem);
}

}  // namespace thops::cpu::THOPS_ISA
