#include "cpu/primitives/slices/lane_group.h"
#include "cpu/selection/strategies.h"

namespace thops::cpu::THOPS_ISA {
namespace {

// Takes each lane's smallest key left, k times over. An element that is taken gets the largest key,
// and a position that loses every tie. The loops take two at a time, as each minimum waits for the
// one before.
template <class Key>
class LaneTopK {
  using V = Vector<Key>;
  using Positions = Vector<Ordinal<Key>>;

  // A byte cannot number a longer slice, so positions start again in each segment.
  static constexpr int kSegment = sizeof(Key) == 1 ? 254 : kMaxLaneTopKLength + 1;

  struct Place {
    Positions segment;
    Positions position;
  };

 public:
  explicit LaneTopK(const TopKTask<Key>& task)
      : task_(task), length_(static_cast<int>(task.input.length())) {}

  void run(const LaneGroup<Key>& group) {
    group.read_keys(task_.input.codec, keys_);
    V smallest = start();
    for (uint32_t rank = 0;;) {
      const Place place = first_place_of(smallest);
      write(group, rank, smallest, place);
      if (++rank == task_.k) return;
      smallest = take(place);
    }
  }

 private:
  THOPS_INLINE static V largest() { return broadcast(kMaxKey<Key>); }
  THOPS_INLINE static Positions nowhere() { return broadcast<Ordinal<Key>>(kSegment); }

  // Calls visit(segment, begin, end).
  template <class Visit>
  THOPS_INLINE void for_each_segment(Visit visit) const {
    const int length = length_;
    Positions segment{};
    for (int begin = 0; begin < length; begin += kSegment, segment += 1)
      visit(segment, begin, lesser(begin + kSegment, length));
  }

  THOPS_INLINE V start() {
    V smallest = keys_[length_] = largest();
    positions_[length_] = nowhere();
    for_each_segment([&](Positions, int begin, int end) THOPS_INLINE_LAMBDA {
      Positions position{};
      for (int i = begin; i < end; ++i, position += 1) {
        positions_[i] = position;
        smallest = lesser(smallest, keys_[i]);
      }
    });
    return smallest;
  }

  THOPS_INLINE Place first_place_of(V key) const {
    Place first{Positions{}, nowhere()};
    for_each_segment([&](Positions segment, int begin, int end) THOPS_INLINE_LAMBDA {
      Positions found = nowhere();
      for (int i = begin; i < end; i += 2) {
        found = lesser(found, lesser(keys_[i] == key ? positions_[i] : nowhere(),
                                     keys_[i + 1] == key ? positions_[i + 1] : nowhere()));
      }
      const auto is_missing = first.position == nowhere();
      first = {is_missing ? segment : first.segment, is_missing ? found : first.position};
    });
    return first;
  }

  // Returns the smallest key left.
  THOPS_INLINE V take(Place place) {
    V smallest = largest();
    for_each_segment([&](Positions segment, int begin, int end) THOPS_INLINE_LAMBDA {
      const Positions taken = place.segment == segment ? place.position : nowhere();
      for (int i = begin; i < end; i += 2) {
        V left[2];
        unroll<2>([&](auto second) THOPS_INLINE_LAMBDA {
          const auto is_taken = positions_[i + second] == taken;
          left[second] = is_taken ? largest() : keys_[i + second];
          positions_[i + second] = is_taken ? nowhere() : positions_[i + second];
          keys_[i + second] = left[second];
        });
        smallest = lesser(smallest, lesser(left[0], left[1]));
      }
    });
    return smallest;
  }

  THOPS_INLINE void write(const LaneGroup<Key>& group, int64_t rank, V keys, Place place) const {
    const int64_t offset = rank * task_.input.plan.output_step;
    // Only floats are read again at their positions, and those have one segment.
    group.write_vector(task_.values + offset,
                       group.bits_at(task_.input.codec, place.position, keys));
    if (length_ <= kSegment) return group.write_vector(task_.indices + offset, place.position);
    uint16_t indices[kLanes<Key>];
    for (int lane = 0; lane < kLanes<Key>; ++lane)
      indices[lane] = place.segment[lane] * kSegment + place.position[lane];
    group.write(task_.indices + offset, indices);
  }

  // A copy, which the compiler can see that the results do not overwrite
  const TopKTask<Key> task_;
  int length_;
  V keys_[kMaxLaneTopKLength + 1];
  Positions positions_[kMaxLaneTopKLength + 1];
};

}  // namespace

template <class Key>
void topk_by_lanes(const TopKTask<Key>& task) {
  const SliceMemory<Key> memory(task.input);
  parallel_lane_groups(memory, task.k, [&](auto for_each_group) {
    LaneTopK<Key> selector(task);
    for_each_group([&](const LaneGroup<Key>& group) { selector.run(group); });
  });
}

#define THOPS_INSTANTIATE(Key) template void topk_by_lanes(const TopKTask<Key>&);
THOPS_FOR_EACH_KEY_TYPE(THOPS_INSTANTIATE)

}  // namespace thops::cpu::THOPS_ISA
