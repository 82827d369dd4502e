#pragma once

#include "core/folds/problem.h"

namespace thops::cpu::THOPS_ISA {

void fold_sums(const FoldProblem& problem);
void fold_moments(const FoldProblem& problem);
void fold_logsumexp(const FoldProblem& problem);
void fold_peaks(const FoldProblem& problem);
void fold_integer_extrema(const FoldProblem& problem);

}  // namespace thops::cpu::THOPS_ISA
