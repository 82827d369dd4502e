#include "core/tuning/routing.h"
#include "cpu/groups/strategies.h"
#include "cpu/runtime/kernels.h"

namespace thops::cpu::THOPS_ISA {

void sort_into_groups(const GroupingProblem& problem) {
  route({{.name = "cpu/sort_into_groups/counting", .run = [&] { sort_by_counting(problem); }}});
}

void fold_groups(const GroupFoldProblem& problem) {
  route({{.name = "cpu/fold_groups/leaves", .run = [&] { fold_groups_by_leaves(problem); }}});
}

void select_in_groups(const GroupSelectProblem& problem) {
  route({{.name = "cpu/select_in_groups/copies",
          .run = [&] { select_in_groups_by_copies(problem); }}});
}

}  // namespace thops::cpu::THOPS_ISA
