#include "cpu/primitives/slices/lane_sorter.h"

#include "cpu/primitives/bitonic_sort.h"

namespace thops::cpu::THOPS_ISA {
namespace {

// Vectors sorted, or finished off, without leaving the registers.
constexpr int kBlock = kVectorRegisters / 2;

}  // namespace

template <class Key>
LaneSorter<Key>::LaneSorter(const KeyedSlices<Key>& input)
    : codec_(input.codec),
      length_(input.plan.length),
      padded_length_(round_up(length_, kBlock)),
      memory_(2 * padded_length_ + 1) {
  const Vector<Key> largest = broadcast(kMaxKey<Key>);
  for (int64_t i = length_; i < padded_length_; ++i) memory_[i] = largest;
  memory_[2 * padded_length_] = largest;
}

template <class Key>
const Vector<Key>* LaneSorter<Key>::sort(const LaneGroup<Key>& group) {
  Vector<Key>* keys = memory_.data();
  group.read_keys(codec_, keys);
  keys[length_] = broadcast(kMaxKey<Key>);
  Vector<Key>* sorted = keys + padded_length_;
  if (length_ <= kBlock / 2) {
    sort_in_registers<kBlock / 2>(keys, sorted);
  } else {
    const BitonicSort<Vector<Key>, kBlock> network{keys, sorted, padded_length_};
    network.sort(0, ceil_log2(padded_length_ / kBlock));
  }
  return sorted;
}

template <class Key>
Vector<Ordinal<Key>> LaneSorter<Key>::first_index_of(Vector<Key> key) const {
  const Vector<Key>* keys = memory_.data();
  Vector<Ordinal<Key>> first{};
  Vector<Ordinal<Key>> position = broadcast(static_cast<Ordinal<Key>>(length_));
  for (int64_t i = length_ - 1; i >= 0; --i) {
    position -= 1;
    first = keys[i] == key ? position : first;
  }
  return first;
}

#define THOPS_INSTANTIATE(Key) template class LaneSorter<Key>;
THOPS_FOR_EACH_KEY_TYPE(THOPS_INSTANTIATE)

}  // namespace thops::cpu::THOPS_ISA
