#pragma once

#include "core/strides/slice_input.h"
#include "cpu/primitives/slices/lane_group.h"

namespace thops::cpu::THOPS_ISA {

// Sorts a group of slices at once, one in each lane. The lanes never meet, so the sort is all
// vector min and max, with no shuffle and no branch on the data. Slices have up to
// kMaxLaneLength elements.
template <class Key>
class LaneSorter {
 public:
  explicit LaneSorter(const KeyedSlices<Key>& input);

  // The group's keys in ascending order, valid until the next call.
  const Vector<Key>* sort(const LaneGroup<Key>& group);

  // The first position of each lane's key in that lane's slice, for the group sorted last.
  Vector<Ordinal<Key>> first_index_of(Vector<Key> key) const;

 private:
  KeyCodec<Key> codec_;
  int64_t length_;
  int64_t padded_length_;
  Buffer<Vector<Key>> memory_;  // the keys in slice order, then the sorted ones
};

}  // namespace thops::cpu::THOPS_ISA
