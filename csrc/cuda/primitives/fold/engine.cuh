#pragma once

#include "cuda/primitives/fold/by_columns.cuh"
#include "cuda/primitives/fold/by_teams.cuh"

namespace thops::cuda {

template <class Fold>
void run_fold(Context& context, const Fold& fold) {
  has_aligned_columns<typename Fold::Element>(fold.problem) ? fold_columns(context, fold)
                                                            : fold_by_teams(context, fold);
}

void fold_sums(Context& context, const FoldProblem& problem);
void fold_moments(Context& context, const FoldProblem& problem);
void fold_peaks(Context& context, const FoldProblem& problem);

}  // namespace thops::cuda
