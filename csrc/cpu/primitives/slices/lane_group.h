#pragma once

#include "cpu/primitives/decode.h"
#include "cpu/primitives/slices/slice_cursor.h"
#include "cpu/primitives/slices/slice_memory.h"
#include "cpu/runtime/host.h"

namespace thops::cpu::THOPS_ISA {

// Positions and counts in a lane are unsigned, and as wide as its keys.
template <class Key>
using Ordinal = std::make_unsigned_t<Key>;

template <class Key>
inline constexpr int64_t kMaxLaneLength = sizeof(Key) == 1 ? 255 : 65'535;

// As many slices as a vector has lanes, one in each. Lanes past count() hold filler.
template <class T>
class LaneGroup {
 public:
  LaneGroup(const SliceMemory<T>& memory, SliceCursor& cursor, int64_t slices_left);

  int count() const { return count_; }
  SliceOffsets at(int lane) const { return {inputs_[lane], outputs_[lane]}; }

  // Sets columns[i * pitch] to the elements at position i, in order. Each may overwrite the next
  // vector.
  void read(Vector<T>* columns, int64_t pitch) const;

  // The same as keys, with a pitch of 1.
  void read_keys(KeyCodec<T> codec, Vector<T>* keys) const;

  // The original bits of each lane's element at `positions`, whose key is in `keys`.
  THOPS_INLINE Vector<T> bits_at(KeyCodec<T> codec, Vector<Ordinal<T>> positions,
                                 Vector<T> keys) const {
    return restore_bits(codec, keys, count_, [&](int lane) THOPS_INLINE_LAMBDA {
      return memory_.data[inputs_[lane] + positions[lane] * memory_.plan.stride];
    });
  }

  // Stores each lane at its slice's place in `results`.
  template <class Result, class Lane>
  THOPS_INLINE void write(Result* __restrict results, const Lane* lanes) const {
    if (has_adjacent_outputs_) {
      results += outputs_[0];
      // With several results for each slice, these are more streams than the hardware follows.
      for (int bytes = 0; bytes < int{kLanes<T> * sizeof(Result)}; bytes += kCacheLineBytes)
        prefetch(results + 2 * kLanes<T>, bytes);
      for (int lane = 0; lane < kLanes<T>; ++lane) results[lane] = lanes[lane];
    } else {
      const int count = lesser(count_, kLanes<T>);
      for (int lane = 0; lane < count; ++lane) results[outputs_[lane]] = lanes[lane];
    }
  }

  template <class Result, class V>
  THOPS_INLINE void write_vector(Result* results, V vector) const {
    alignas(64) std::remove_cvref_t<decltype(vector[0])> lanes[kLanes<T>];
    store(lanes, vector);
    write(results, lanes);
  }

 private:
  template <class Convert>
  void read(Vector<T>* columns, int64_t pitch, Convert convert) const;
  template <class Convert>
  void read_run(Vector<T>* columns, int64_t pitch, Convert convert) const;
  template <class Unit, class Convert>
  void read_transposed(Vector<T>* columns, int64_t pitch, Convert convert) const;
  template <class Convert>
  bool read_runs_as_units(Vector<T>* columns, int64_t pitch, Convert convert) const;
  void read_runs(Vector<T>* columns, int64_t pitch) const;
  void read_one_by_one(Vector<T>* columns, int64_t pitch) const;

  const SliceMemory<T>& memory_;
  int count_;
  int runs_;
  int64_t farthest_ = 0;  // of the inputs
  bool has_adjacent_outputs_;
  uint8_t first_lanes_[kLanes<T>];  // of each run
  // These are filled by whole vectors, the last of which may pass the last lane.
  alignas(64) int64_t inputs_[kLanes<T> + kLanes<int64_t>];
  alignas(64) int64_t outputs_[kLanes<T> + kLanes<int64_t>];
};

// Reads `count` slices from `first` on, as LaneGroup::read does, each group one vector further.
template <class T>
void read_lane_groups(const SliceMemory<T>& memory, int64_t first, int count, Vector<T>* columns,
                      int64_t pitch);

// Splits the slices between threads. Each calls body(for_each_group) once, so that it can set up
// its buffers, and for_each_group(visit) then calls visit(group) on that thread's LaneGroups.
template <class T, class Body>
void parallel_lane_groups(const SliceMemory<T>& memory, int64_t results_per_slice,
                          const Body& body) {
  constexpr int64_t kElementsPerResult = 4;
  const SlicePlan& plan = memory.plan;
  const int64_t groups = ceil_div(plan.slices, kLanes<T>);
  const int64_t slice_cost = plan.length + kElementsPerResult * results_per_slice;
  const int64_t grain = grain_for(slice_cost * kLanes<T>, /*elements_per_thread=*/8192);
  parallel_for(groups, grain, [&](int64_t begin, int64_t end) {
    body([&](auto visit) {
      SliceCursor cursor(plan, begin * kLanes<T>);
      for (int64_t group = begin; group < end; ++group) {
        visit(LaneGroup<T>(memory, cursor, plan.slices - group * kLanes<T>));
      }
    });
  });
}

}  // namespace thops::cpu::THOPS_ISA
