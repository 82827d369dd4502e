#include "core/tuning/routing.h"
#include "cpu/mode/strategies.h"
#include "cpu/primitives/slices/lane_group.h"
#include "cpu/runtime/kernels.h"

namespace thops::cpu::THOPS_ISA {
namespace {

// Past this, a slice's keys and their spare copy outgrow L2.
constexpr int64_t kMaxQuicksortLength = 1 << 16;

// Past this, the vectors being sorted do.
constexpr int64_t kMaxSortedLength = 256 * kVectorBytes;

// From here on, clearing and scanning 65,536 counters is the smaller part of the work.
constexpr int64_t kMinLengthToCount16BitKeys = 12'000;
constexpr int64_t kMinLengthToCountBytes = 256;

// A smaller input is counted before a sample of it would have paid.
constexpr int64_t kMinElementsToSample = 1 << 15;

// Shorter slices are sorted in lanes as fast as a dozen labels are counted.
template <class Key>
constexpr int64_t kMinLengthToCompare = sizeof(Key) <= 2 ? 256 : 128;

// Sorting costs about log2(length)^2 per vector, however few of its lanes hold a slice; a
// quicksort costs nearly a constant per element. The factor is where the two were measured to meet.
template <class Key>
bool sorting_wins(const SlicePlan& plan) {
  // Without these, a 64-bit or a baseline min is a comparison and a blend.
  constexpr bool kHasVectorMin = kVectorBytes == 64 || (kVectorBytes == 32 && sizeof(Key) < 8);
  constexpr int64_t kBudgetPerLane = kHasVectorMin ? 22 : 10;
  // A quicksort of wide keys skips those that occur once, which for longer slices is most of it.
  if (sizeof(Key) > 2 && plan.length > 1024) return false;
  const int64_t log_length = ceil_log2(plan.length);
  const int64_t slices_per_thread =
      ceil_div(plan.slices, plan.length > 256 ? available_threads() : 1);
  return log_length * log_length <=
         kBudgetPerLane * lesser<int64_t>(slices_per_thread, kLanes<Key>);
}

template <class Key>
void route_mode(const ModeTask<Key>& task) {
  constexpr bool kIsNarrow = sizeof(Key) <= 2;
  const int64_t length = task.input.plan.length;
  route({
      {.name = "cpu/mode/labels",
       .pays = length >= kMinLengthToCompare<Key> &&
               length * task.input.plan.slices >= kMinElementsToSample,
       .run = [&] { return mode_by_labels(task); }},
      {.name = "cpu/mode/counting",
       .fits = kIsNarrow,
       .pays = length >= (sizeof(Key) == 1 ? kMinLengthToCountBytes : kMinLengthToCount16BitKeys),
       .run =
           [&] {
             if constexpr (kIsNarrow) mode_by_counting(task);
           }},
      {.name = "cpu/mode/lanes",
       .fits = length <= lesser(kMaxSortedLength, kMaxLaneLength<Key>),
       .pays = sorting_wins<Key>(task.input.plan),
       .run = [&] { mode_by_lanes(task); }},
      {.name = "cpu/mode/quicksort",
       .pays = length <= kMaxQuicksortLength,
       .run = [&] { mode_by_quicksort(task); }},
      {.name = "cpu/mode/partition",
       .fits = !kIsNarrow,
       .run =
           [&] {
             if constexpr (!kIsNarrow) mode_by_partition(task);
           }},
  });
}

}  // namespace

void mode(const ModeProblem& problem) {
  with_key_type(problem.input.dtype, [&]<class Key>(Key) { route_mode(ModeTask<Key>(problem)); });
}

}  // namespace thops::cpu::THOPS_ISA
