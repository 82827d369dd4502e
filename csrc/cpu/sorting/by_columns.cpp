// Very short slices whose results are interleaved. Each has a lane, and so each rank of the results
// is a vector that needs no transposing.
#include "cpu/primitives/slices/lane_group.h"
#include "cpu/sorting/strategies.h"

namespace thops::cpu::THOPS_ISA {
namespace {

template <class Key>
void sort_group(const SortTask<Key> task, int64_t output_step, const LaneGroup<Key>& group) {
  using Positions = Vector<Ordinal<Key>>;
  const auto length = static_cast<int>(task.length);
  Vector<Key> keys[kLongestSortedColumn + 1];
  Positions positions[kLongestSortedColumn];
  group.read_keys(task.codec, keys);
  // An insertion sort, in which the keys that the new one passes all move up a place.
  for (int next = 0; next < length; ++next) {
    const Vector<Key> key = keys[next];
    const Positions position = broadcast<Ordinal<Key>>(next);
    Vector<Key> upper_key = key;
    Positions upper_position = position;
    for (int i = next; i > 0; --i) {
      const Vector<Key> lower_key = keys[i - 1];
      const Positions lower_position = positions[i - 1];
      const auto passes = key < lower_key;
      keys[i] = passes ? lower_key : upper_key;
      positions[i] = passes ? lower_position : upper_position;
      upper_key = passes ? key : lower_key;
      upper_position = passes ? position : lower_position;
    }
    keys[0] = upper_key;
    positions[0] = upper_position;
  }
  for (int rank = 0; rank < length; ++rank) {
    group.write_vector(task.indices + rank * output_step, positions[rank]);
    if (task.values == nullptr) continue;
    group.write_vector(task.values + rank * output_step,
                       group.bits_at(task.codec, positions[rank], keys[rank]));
  }
}

}  // namespace

void sort_by_columns(const SortProblem& problem) {
  with_key_type(problem.input.dtype, [&]<class Key>(Key) {
    const SortTask<Key> task(problem);
    const KeyedSlices<Key> input(problem.input);
    const SliceMemory<Key> memory(input);
    parallel_lane_groups(memory, task.length, [&](auto for_each_group) {
      for_each_group(
          [&](const LaneGroup<Key>& group) { sort_group(task, input.plan.output_step, group); });
    });
  });
}

}  // namespace thops::cpu::THOPS_ISA
