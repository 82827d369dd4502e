#include "cpu/mode/strategies.h"
#include "cpu/primitives/slices/lane_sorter.h"

namespace thops::cpu::THOPS_ISA {
namespace {

template <class Key>
struct LongestRuns {
  Vector<Key> keys;
  Vector<Ordinal<Key>> lengths;
};

template <bool IgnoreLargest, class Key>
LongestRuns<Key> longest_runs(const Vector<Key>* sorted, int64_t length) {
  // Lengths count up from the smallest key, as signed lanes are cheaper to compare.
  const Vector<Key> none = broadcast(kMinKey<Key>);
  Vector<Key> keys = broadcast(kMaxKey<Key>);
  Vector<Key> longest = none;
  Vector<Key> run = none;
  Vector<Key> previous = sorted[0];
  for (int64_t i = 0; i < length; ++i) {
    const Vector<Key> key = sorted[i];
    run = key == previous ? run + 1 : none + 1;
    if (IgnoreLargest) run = key == kMaxKey<Key> ? none : run;
    keys = run > longest ? key : keys;
    longest = greater(longest, run);
    previous = key;
  }
  return {keys, Vector<Ordinal<Key>>(longest ^ none)};
}

}  // namespace

template <class Key>
void mode_by_lanes(const ModeTask<Key>& task) {
  const int64_t length = task.input.plan.length;
  const SliceMemory<Key> memory(task.input);
  parallel_lane_groups(memory, /*results_per_slice=*/1, [&](auto for_each_group) {
    LaneSorter<Key> sorter(task.input);
    for_each_group([&](const LaneGroup<Key>& group) {
      const Vector<Key>* sorted = sorter.sort(group);
      const LongestRuns<Key> best = task.ignore_nan ? longest_runs<true, Key>(sorted, length)
                                                    : longest_runs<false, Key>(sorted, length);
      const Vector<Ordinal<Key>> first = sorter.first_index_of(best.keys);
      group.write_vector(task.values, group.bits_at(task.input.codec, first, best.keys));
      group.write_vector(task.indices, first);
      if (task.counts != nullptr) group.write_vector(task.counts, best.lengths);
    });
  });
}

#define THOPS_INSTANTIATE(Key) template void mode_by_lanes(const ModeTask<Key>&);
THOPS_FOR_EACH_KEY_TYPE(THOPS_INSTANTIATE)

}  // namespace thops::cpu::THOPS_ISA
