#include "cpu/primitives/slices/lane_sorter.h"
#include "cpu/selection/strategies.h"

namespace thops::cpu::THOPS_ISA {
namespace {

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
THOPS_INLINE void topk_by_taking(const TopKTask<Key>& task, const LaneGroup<Key>& group,
                                 Vector<Key>* keys) {
  using V = Vector<Key>;
  const int length = static_cast<int>(task.input.length());
  V positions[kMaxLaneTopKLength];
  for (int i = 0; i < length; ++i) positions[i] = broadcast(static_cast<Key>(i));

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

// Ranks every key by counting those that go before it, which costs the same for any k. Slices
// have at least four keys.
template <class Key>
THOPS_INLINE void topk_by_ranking(const TopKTask<Key>& task, const LaneGroup<Key>& group,
                                  const Vector<Key>* keys) {
  using V = Vector<Key>;
  const int length = static_cast<int>(task.input.length());
  alignas(64) Key ranks[kMaxLaneTopKLength][kLanes<Key>];
  // Several at once, as each count is a chain of additions that wait for one another.
  constexpr int kAtOnce = 4;
  for (int next = 0; next < length; next += kAtOnce) {
    const int first = lesser(next, length - kAtOnce);
    V rank[kAtOnce] = {};
    const auto count_those = [&](int begin, int end, auto goes_before) THOPS_INLINE_LAMBDA {
      for (int other = begin; other < end; ++other) {
        unroll<kAtOnce>([&](auto i) THOPS_INLINE_LAMBDA {
          rank[i] = goes_before(keys[other], keys[first + i]) ? rank[i] + 1 : rank[i];
        });
      }
    };
    count_those(0, first, [](V a, V b) THOPS_INLINE_LAMBDA { return a <= b; });
    count_those(first, length, [](V a, V b) THOPS_INLINE_LAMBDA { return a < b; });
    unroll<kAtOnce>([&](auto i) THOPS_INLINE_LAMBDA {
      for (int other = first; other < first + i; ++other)
        rank[i] = keys[other] == keys[first + i] ? rank[i] + 1 : rank[i];
      store(ranks[first + i], rank[i]);
    });
  }
  uint8_t positions[kMaxLaneTopKLength][kLanes<Key>];
  for (int i = 0; i < length; ++i) {
    for_each_address(ranks[i], kLanes<Key>, [&](int lane, Key rank) THOPS_INLINE_LAMBDA {
      positions[rank][lane] = static_cast<uint8_t>(i);
    });
  }
  for (uint32_t rank = 0; rank < task.k; ++rank) {
    alignas(64) Key chosen[kLanes<Key>];
    for (int lane = 0; lane < kLanes<Key>; ++lane) chosen[lane] = keys[positions[rank][lane]][lane];
    for (int lane = 0; lane < group.count; ++lane)
      task.write(group.at[lane], rank, chosen[lane], positions[rank][lane]);
  }
}

template <class Key>
THOPS_INLINE void topk_of_group(const TopKTask<Key>& task, const LaneGroup<Key>& group) {
  Vector<Key> keys[kMaxLaneTopKLength];
  const KeyCodec<Key> codec = task.input.codec;
  group.for_each_position(task.input.plan, task.input.data,
                          [&](int64_t position, Vector<Key> bits)
                              THOPS_INLINE_LAMBDA { keys[position] = codec.encode(bits); });
  if constexpr (sizeof(Key) > 1) {
    if (task.k > passes_worth_ranking<Key>(task.input.length()))
      return topk_by_ranking(task, group, keys);
  }
  topk_by_taking(task, group, keys);
}

}  // namespace

template <class Key>
void select_by_lanes(const SelectTask<Key>& task) {
  parallel_lane_groups<Key>(task.input.plan, task.targets(), [&](auto for_each_group) {
    // A copy, which the compiler can see that the results do not overwrite
    const SelectTask<Key> mine = task;
    LaneSorter<Key> sorter(task.input);
    for_each_group([&](const LaneGroup<Key>& group) { select_in_group(mine, group, sorter); });
  });
}

template <class Key>
void select_by_lanes(const TopKTask<Key>& task) {
  parallel_lane_groups<Key>(task.input.plan, task.k, [&](auto for_each_group) {
    const TopKTask<Key> mine = task;
    for_each_group([&](const LaneGroup<Key>& group) { topk_of_group(mine, group); });
  });
}

#define THOPS_INSTANTIATE(Key)                           \
  template void select_by_lanes(const SelectTask<Key>&); \
  template void select_by_lanes(const TopKTask<Key>&);
THOPS_FOR_EACH_KEY_TYPE(THOPS_INSTANTIATE)

}  // namespace thops::cpu::THOPS_ISA
