#include "cpu/select/strategies.h"
#include "cpu/slices/lane_sorter.h"

namespace thops::cpu::THOPS_ISA {
namespace {

constexpr int64_t kElementsPerThread = 8192;

template <class Key>
void select_in_group(const SelectTask<Key>& task, const LaneGroup<Key>& group,
                     LaneSorter<Key>& sorter) {
  const Vector<Key>* sorted = sorter.sort(group);
  Vector<Key> nans{};
  for (int64_t i = task.input.plan.length - 1;
       task.counts_nans() && i >= 0 && any_lane(sorted[i] == kMaxKey<Key>); --i) {
    nans -= sorted[i] == kMaxKey<Key>;
  }
  const bool has_nans = any_lane(nans != 0);

  for (int64_t number = 0; number < task.targets(); ++number) {
    const Target usual = task.target(number, 0);
    const auto target_of = [&](int lane) {
      return has_nans ? task.target(number, nans[lane]) : usual;
    };
    Vector<Key> keys = sorted[usual.rank];
    Vector<Key> next_keys = sorted[usual.next_rank()];
    for (int lane = 0; has_nans && lane < group.count; ++lane) {
      keys[lane] = sorted[target_of(lane).rank][lane];
      next_keys[lane] = sorted[target_of(lane).next_rank()][lane];
    }
    const Vector<Key> indices = task.indices ? sorter.first_index_of(keys) : Vector<Key>{};
    const Vector<Key> next_indices =
        task.quantiles.next_indices ? sorter.first_index_of(next_keys) : Vector<Key>{};
    for (int lane = 0; lane < group.count; ++lane) {
      task.write(group.at[lane], number, target_of(lane),
                 {keys[lane], static_cast<uint32_t>(indices[lane])},
                 {next_keys[lane], static_cast<uint32_t>(next_indices[lane])});
    }
  }
}

// Takes each lane's smallest key left, k times over.
template <class Key>
void topk_of_group(const TopKTask<Key>& task, const LaneGroup<Key>& group) {
  using V = Vector<Key>;
  const int length = static_cast<int>(task.input.length());
  V keys[kMaxLaneTopKLength];
  V positions[kMaxLaneTopKLength];
  const KeyCodec<Key> codec = task.input.codec;
  group.for_each_position(task.input.plan, task.input.data,
                          [&](int64_t position, V bits) THOPS_INLINE_LAMBDA {
                            keys[position] = codec.encode(bits);
                            positions[position] = broadcast(static_cast<Key>(position));
                          });

  // An element that is taken gets the largest key, and a position that loses every tie.
  const V largest = broadcast(kMaxKey<Key>);
  V taken = largest;
  for (uint32_t rank = 0; rank < task.k; ++rank) {
    V smallest = largest;
    for (int i = 0; i < length; ++i) {
      const auto is_taken = positions[i] == taken;
      positions[i] = is_taken ? largest : positions[i];
      keys[i] = is_taken ? largest : keys[i];
      smallest = lesser(smallest, keys[i]);
    }
    taken = largest;
    for (int i = 0; i < length; ++i)
      taken = lesser(taken, keys[i] == smallest ? positions[i] : largest);
    for (int lane = 0; lane < group.count; ++lane)
      task.write(group.at[lane], rank, smallest[lane], taken[lane]);
  }
}

}  // namespace

template <class Key>
void select_by_lanes(const SelectTask<Key>& task) {
  parallel_lane_groups<Key>(task.input.plan, kElementsPerThread, [&](auto for_each_group) {
    // A copy, which the compiler can see that the results do not overwrite
    const SelectTask<Key> mine = task;
    LaneSorter<Key> sorter(task.input);
    for_each_group([&](const LaneGroup<Key>& group) { select_in_group(mine, group, sorter); });
  });
}

template <class Key>
void select_by_lanes(const TopKTask<Key>& task) {
  parallel_lane_groups<Key>(task.input.plan, kElementsPerThread, [&](auto for_each_group) {
    const TopKTask<Key> mine = task;
    for_each_group([&](const LaneGroup<Key>& group) { topk_of_group(mine, group); });
  });
}

#define THOPS_INSTANTIATE(Key)                           \
  template void select_by_lanes(const SelectTask<Key>&); \
  template void select_by_lanes(const TopKTask<Key>&);
THOPS_FOR_EACH_KEY_TYPE(THOPS_INSTANTIATE)

}  // namespace thops::cpu::THOPS_ISA
