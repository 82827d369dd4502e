#include "cpu/primitives/slices/lane_group.h"
#include "cpu/selection/strategies.h"

namespace thops::cpu::THOPS_ISA {
namespace {

// Takes each lane's smallest key left, k times over. An element that is taken gets the largest key,
// and a position that loses every tie.
template <class Key>
void topk_of_group(const TopKTask<Key>& task, const LaneGroup<Key>& group) {
  using V = Vector<Key>;
  using Positions = Vector<Ordinal<Key>>;
  const V largest = broadcast(kMaxKey<Key>);
  const Positions nowhere = broadcast<Ordinal<Key>>(kMaxLaneTopKLength);
  const int length = static_cast<int>(task.input.length());
  V keys[kMaxLaneTopKLength + 1];
  Positions positions[kMaxLaneTopKLength + 1];
  group.read_keys(task.input.codec, keys);
  // Two at a time, as each minimum waits for the one before.
  keys[length] = largest;
  positions[length] = nowhere;
  V smallest = largest;
  Positions position{};
  for (int i = 0; i < length; ++i, position += 1) {
    positions[i] = position;
    smallest = lesser(smallest, keys[i]);
  }

  for (uint32_t rank = 0;;) {
    Positions taken = nowhere;
    for (int i = 0; i < length; i += 2) {
      taken = lesser(taken, lesser(keys[i] == smallest ? positions[i] : nowhere,
                                   keys[i + 1] == smallest ? positions[i + 1] : nowhere));
    }
    const int64_t place = rank * task.input.plan.output_step;
    group.write_vector(task.values + place, group.bits_at(task.input.codec, taken, smallest));
    group.write_vector(task.indices + place, taken);
    if (++rank == task.k) return;

    smallest = largest;
    for (int i = 0; i < length; i += 2) {
      unroll<2>([&](auto second) THOPS_INLINE_LAMBDA {
        const auto is_taken = positions[i + second] == taken;
        positions[i + second] = is_taken ? nowhere : positions[i + second];
        keys[i + second] = is_taken ? largest : keys[i + second];
      });
      smallest = lesser(smallest, lesser(keys[i], keys[i + 1]));
    }
  }
}

}  // namespace

template <class Key>
void topk_by_lanes(const TopKTask<Key>& task) {
  const SliceMemory<Key> memory(task.input);
  parallel_lane_groups(memory, task.k, [&](auto for_each_group) {
    // A copy, which the compiler can see that the results do not overwrite
    const TopKTask<Key> mine = task;
    for_each_group([&](const LaneGroup<Key>& group) { topk_of_group(mine, group); });
  });
}

#define THOPS_INSTANTIATE(Key) template void topk_by_lanes(const TopKTask<Key>&);
THOPS_FOR_EACH_KEY_TYPE(THOPS_INSTANTIATE)

}  // namespace thops::cpu::THOPS_ISA
