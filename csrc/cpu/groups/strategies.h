#pragma once

#include "core/groups/problem.h"

namespace thops::cpu::THOPS_ISA {

void sort_by_counting(const GroupingProblem& problem);
void fold_groups_by_leaves(const GroupFoldProblem& problem);
void select_in_groups_by_copies(const GroupSelectProblem& problem);

}  // namespace thops::cpu::THOPS_ISA
