#pragma once

#include "core/groups/problem.h"
#include "cuda/runtime/context.h"

namespace thops::cuda {

void sort_by_digits(Context& context, const GroupingProblem& problem);
void fold_groups_by_teams(Context& context, const GroupFoldProblem& problem);
void select_in_groups_by_size(Context& context, const GroupSelectProblem& problem);

}  // namespace thops::cuda
