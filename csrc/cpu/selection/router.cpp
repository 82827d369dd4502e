#include "core/base/arithmetic.h"
#include "core/tuning/routing.h"
#include "cpu/primitives/simd.h"
#include "cpu/runtime/kernels.h"
#include "cpu/selection/strategies.h"

namespace thops::cpu::THOPS_ISA {
namespace {

constexpr int64_t kMaxSortedLength = 4096;
constexpr int64_t kMinLengthToCountBytes = 512;
// Below this the counters would be larger than the row.
constexpr int64_t kMinLengthToCount16BitKeys = 1 << 17;

// Sorting costs about log2(length)^2 per vector, however few of its lanes hold a slice. Quickselect
// costs a constant per element, and about as much as 200 elements more per slice and target.
template <class Key>
bool sorting_wins(const SelectTask<Key>& task) {
  const SlicePlan& plan = task.input.plan;
  const int64_t log_length = ceil_log2(plan.length);
  const int64_t lanes_used = lesser<int64_t>(plan.slices, kLanes<Key>);
  // Quickselect would first have to transpose interleaved slices.
  const int64_t effort = 2 + ceil_log2(task.targets()) + plan.interleaved();
  const int64_t quickselect_cost =
      effort * (plan.length + 200 * task.targets()) * 32 / kLanes<int32_t>;
  return log_length * log_length * plan.length <= quickselect_cost * lanes_used;
}

// A row costs about as much as 200 elements of one pass.
template <class Key>
bool lanes_win(const TopKTask<Key>& task) {
  const SlicePlan& plan = task.input.plan;
  const int64_t passes = lesser<int64_t>(task.k, passes_worth_ranking<Key>(plan.length));
  return passes <= 200 * lesser<int64_t>(plan.slices, kLanes<Key>) / plan.length;
}

template <class Key>
bool counting_wins(int64_t length) {
  return length >= (sizeof(Key) == 1 ? kMinLengthToCountBytes : kMinLengthToCount16BitKeys);
}

}  // namespace

void select(const SelectProblem& problem) {
  with_key_type(problem.input.dtype, [&]<class Key>(Key) {
    const SelectTask<Key> task(problem);
    const int64_t length = task.input.plan.length;
    route({
        {.name = "cpu/select/lanes",
         .fits = length <= lesser<int64_t>(kMaxSortedLength, kMaxKey<Key>),
         .pays = sorting_wins(task),
         .run = [&] { select_by_lanes(task); }},
        {.name = "cpu/select/counting",
         .fits = sizeof(Key) <= 2,
         .pays = counting_wins<Key>(length),
         .run = [&] { select_by_rows(task, RowMethod::Counting); }},
        {.name = "cpu/select/bracket",
         .fits = length > kMaxCopiedRowLength,
         .run = [&] { select_by_rows(task, RowMethod::Bracket); }},
        {.name = "cpu/select/quickselect",
         .run = [&] { select_by_rows(task, RowMethod::Quickselect); }},
    });
  });
}

void topk(const TopKProblem& problem) {
  with_key_type(problem.input.dtype, [&]<class Key>(Key) {
    const TopKTask<Key> task(problem);
    const int64_t length = task.input.plan.length;
    route({
        {.name = "cpu/topk/lanes",
         .fits = length <= kMaxLaneTopKLength,
         .pays = lanes_win(task),
         .run = [&] { select_by_lanes(task); }},
        {.name = "cpu/topk/counting",
         .fits = sizeof(Key) <= 2,
         .pays = counting_wins<Key>(length),
         .run = [&] { select_by_rows(task, RowMethod::Counting); }},
        {.name = "cpu/topk/bracket",
         .fits = length > kMaxCopiedRowLength,
         .run = [&] { select_by_rows(task, RowMethod::Bracket); }},
        {.name = "cpu/topk/quickselect",
         .run = [&] { select_by_rows(task, RowMethod::Quickselect); }},
    });
  });
}

}  // namespace thops::cpu::THOPS_ISA
