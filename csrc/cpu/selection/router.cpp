#include "core/base/arithmetic.h"
#include "core/tuning/routing.h"
#include "cpu/primitives/slices/lane_group.h"
#include "cpu/primitives/slices/rows.h"
#include "cpu/runtime/kernels.h"
#include "cpu/selection/strategies.h"

namespace thops::cpu::THOPS_ISA {
namespace {

constexpr int64_t kMaxSortedLength = 4096;

// Costs are in cycles for a slice, as measured with AVX-512. A group of lanes costs the same
// however few of them hold a slice.
template <class Key>
bool sorting_wins(const SelectTask<Key>& task) {
  const SlicePlan& plan = task.input.plan;
  const int64_t log_length = ceil_log2(plan.length);
  const int64_t passes =
      log_length * log_length / 2 + (task.indices ? 3 * (task.targets() - 1) : 0);
  const int64_t sorting = passes * plan.length / lesser<int64_t>(plan.slices, kLanes<Key>);
  const int64_t per_vector = 14 * (1 + ceil_log2(task.targets())) + 6 * plan.interleaved();
  return sorting <= per_vector * plan.length / kLanes<Key> + 500 + 50 * task.targets();
}

template <class Key>
bool lanes_win(const TopKTask<Key>& task) {
  const SlicePlan& plan = task.input.plan;
  // Longer slices outgrow L1 with their positions.
  const int64_t per_vector = (plan.length <= 320 ? 4 : 8) * (int64_t{task.k} + 1);
  const int64_t passes = per_vector * plan.length / lesser<int64_t>(plan.slices, kLanes<Key>);
  return passes <= (sizeof(Key) == 8 ? 350 : 500) + 5 * task.k;
}

// Counting costs the same for any number of targets, once its counters are cleared and summed.
template <class Key>
bool counting_wins(const SelectTask<Key>& task) {
  const int64_t length = task.input.plan.length;
  if (length * sizeof(Key) > 2 * kTileBytes) return task.targets() > 2;
  return sizeof(Key) == 1 ? task.targets() > 8 && length >= 256
                          : task.targets() > 4 && length >= 1 << 15;
}

// A bracket keeps too much of a slice that is not many times longer than its sample. Narrow keys
// are searched faster, and have more of them in a line to pick out.
template <class Key>
bool is_worth_a_bracket(const SelectTask<Key>& task) {
  const SlicePlan& plan = task.input.plan;
  // Ranks that are far apart need a pass each, so they stay with a copy as long as it is small.
  if (task.targets() > 1 && plan.length * sizeof(Key) <= 2 * kTileBytes) return false;
  if (plan.stride != 1) return plan.length >= (sizeof(Key) <= 2 ? 1 << 16 : 1 << 14);
  if (plan.slices < 2 * available_threads() && plan.length >= 2 * kMinSplitRowLength) return true;
  return plan.length >= (sizeof(Key) == 1 ? 1 << 19 : sizeof(Key) == 2 ? 1 << 16 : 1 << 15);
}

}  // namespace

void select(const SelectProblem& problem) {
  with_key_type(problem.input.dtype, [&]<class Key>(Key) {
    const SelectTask<Key> task(problem);
    const SlicePlan& plan = task.input.plan;
    const bool is_in_one_piece = task.input.is_in_one_piece();
    constexpr bool kIsNarrow = sizeof(Key) <= 2;
    route({
        {.name = "cpu/select/lanes",
         .fits = is_in_one_piece && plan.length <= lesser(kMaxSortedLength, kMaxLaneLength<Key>),
         .pays = sorting_wins(task),
         .run = [&] { select_by_lanes(task); }},
        {.name = "cpu/select/counting",
         .fits = is_in_one_piece && kIsNarrow && task.indices == nullptr,
         .pays = counting_wins(task),
         .run =
             [&] {
               if constexpr (kIsNarrow) select_by_counting(task);
             }},
        {.name = "cpu/select/rows",
         .fits = is_in_one_piece,
         .pays = !is_worth_a_bracket(task),
         .run = [&] { select_by_rows(task); }},
        {.name = "cpu/select/bracket", .run = [&] { select_by_bracket(task); }},
    });
  });
}

void topk(const TopKProblem& problem) {
  with_key_type(problem.input.dtype, [&]<class Key>(Key) {
    const TopKTask<Key> task(problem);
    const SlicePlan& plan = task.input.plan;
    const bool is_in_one_piece = task.input.is_in_one_piece();
    route({
        {.name = "cpu/topk/lanes",
         .fits = is_in_one_piece && plan.length <= kMaxLaneTopKLength,
         .pays = lanes_win(task),
         .run = [&] { topk_by_lanes(task); }},
        {.name = "cpu/topk/rows",
         .fits = is_in_one_piece,
         .pays = rows_fit_in_cache<Key>(plan) ||
                 plan.length < lesser<int64_t>(128 * int64_t{task.k}, 2 * kMinSplitRowLength),
         .run = [&] { topk_by_rows(task); }},
        {.name = "cpu/topk/panels", .run = [&] { topk_by_panels(task); }},
    });
  });
}

}  // namespace thops::cpu::THOPS_ISA
