#include "core/base/arithmetic.h"
#include "cpu/primitives/simd.h"
#include "cpu/selection/strategies.h"

namespace thops::cpu::THOPS_ISA {
namespace {

// Sorting costs about log2(length)^2 per vector, however few of its lanes hold a slice. Quickselect
// costs a constant per element, and about as much as 200 elements more per slice and target.
template <class Key>
bool sorting_wins(const SelectTask<Key>& task) {
  const SlicePlan& plan = task.input.plan;
  if (plan.length > lesser<int64_t>(4096, kMaxKey<Key>)) return false;
  const int64_t log_length = ceil_log2(plan.length);
  const int64_t lanes_used = lesser<int64_t>(plan.slices, kLanes<Key>);
  // Quickselect would first have to transpose interleaved slices.
  const int64_t effort = 2 + ceil_log2(task.targets()) + plan.interleaved();
  const int64_t quickselect_cost =
      effort * (plan.length + 200 * task.targets()) * 32 / kLanes<int32_t>;
  return log_length * log_length * plan.length <= quickselect_cost * lanes_used;
}

}  // namespace

void select(const SelectProblem& problem) {
  with_key_type(problem.input.dtype, [&]<class Key>(Key) {
    const SelectTask<Key> task(problem);
    sorting_wins(task) ? select_by_lanes(task) : select_by_rows(task);
  });
}

void topk(const TopKProblem& problem) {
  with_key_type(problem.input.dtype, [&]<class Key>(Key) {
    const TopKTask<Key> task(problem);
    const SlicePlan& plan = task.input.plan;
    const int64_t passes = lesser(problem.k, passes_worth_ranking<Key>(plan.length));
    // A row costs about as much as 200 elements of one pass.
    const bool lanes_win = plan.length <= kMaxLaneTopKLength &&
                           passes * plan.length <= 200 * lesser<int64_t>(plan.slices, kLanes<Key>);
    lanes_win ? select_by_lanes(task) : select_by_rows(task);
  });
}

}  // namespace thops::cpu::THOPS_ISA
