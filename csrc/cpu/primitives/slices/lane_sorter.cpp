#include "cpu/primitives/slices/lane_sorter.h"

#include "core/primitives/sorting_network.h"

namespace thops::cpu::THOPS_ISA {
namespace {

// Vectors sorted, or finished off, without leaving the registers.
constexpr int kBlock = kVectorRegisters / 2;
constexpr int kLogBlock = ceil_log2(kBlock);

// Stages of a merge done in one pass over memory. A pass touches 2^stages vectors a power of two
// apart, which must not outnumber the ways of a cache set.
constexpr int kMaxStagesPerPass = 3;

template <int Count, class V>
void sort_in_registers(const V* source, V* target) {
  V held[Count];
  unroll<Count>([&](auto i) THOPS_INLINE_LAMBDA { held[i] = source[i()]; });
  sort_registers(held);
  unroll<Count>([&](auto i) THOPS_INLINE_LAMBDA { target[i()] = held[i]; });
}

// A bitonic merge sort in the form whose comparators all point the same way. Wires past the end
// would hold the largest key and never change, so one spare vector stands for all of them and work
// that lies wholly past the end is skipped: the cost grows smoothly between powers of two.
template <class V>
struct BitonicSort {
  const V* source;
  V* wires;
  int64_t length;  // a multiple of kBlock; wires[length] is the spare

  void sort(int64_t first, int log_size) const {
    if (log_size == kLogBlock) return sort_in_registers<kBlock>(source + first, wires + first);
    const int64_t middle = first + (int64_t{1} << (log_size - 1));
    sort(first, log_size - 1);
    if (middle >= length) return;
    sort(middle, log_size - 1);
    merge<true>(first, log_size);
  }

  void clean_block(int64_t first) const {
    V block[kBlock];
    V* target = wires + first;
    unroll<kBlock>([&](auto i) THOPS_INLINE_LAMBDA { block[i] = target[i()]; });
    clean_registers<0, kBlock>(block);
    unroll<kBlock>([&](auto i) THOPS_INLINE_LAMBDA { target[i()] = block[i]; });
  }

  // Depth first, so that the small merges run in L1. `Mirrored` marks the first stage of a merge,
  // which compares the two ascending halves end to end.
  template <bool Mirrored>
  void merge(int64_t first, int log_size) const {
    const int stages = (log_size - kLogBlock - 1) % kMaxStagesPerPass + 1;
    const int log_part = log_size - stages;
    const int64_t part = int64_t{1} << log_part;
    if (stages == 1) pass<2, Mirrored>(first, part);
    if (stages == 2) pass<4, Mirrored>(first, part);
    if (stages == 3) pass<8, Mirrored>(first, part);
    const int64_t end = lesser(first + (part << stages), length);
    for (int64_t start = first; start < end; start += part) {
      log_part == kLogBlock ? clean_block(start) : merge<false>(start, log_part);
    }
  }

  template <int Ways, bool Mirrored>
  void pass(int64_t first, int64_t part) const {
    if (first + Ways * part <= length) {
      pass<Ways, Mirrored>(wires + first, part, [](int64_t wire) { return wire; });
    } else {
      const int64_t spare = length - first;
      pass<Ways, Mirrored>(wires + first, part, [=](int64_t wire) { return lesser(wire, spare); });
    }
  }

  template <int Ways, bool Mirrored, class Clamp>
  THOPS_INLINE static void pass(V* base, int64_t part, Clamp clamp) {
    for (int64_t offset = 0; offset < part; ++offset) {
      const auto wire = [&](int way) THOPS_INLINE_LAMBDA {
        return clamp(way * part + (Mirrored && way >= Ways / 2 ? part - 1 - offset : offset));
      };
      V held[Ways];
      unroll<Ways>([&](auto i) THOPS_INLINE_LAMBDA { held[i] = base[wire(i)]; });
      unroll<Ways / 2>([&](auto i) THOPS_INLINE_LAMBDA {
        order_pair(held[i], held[Mirrored ? Ways - 1 - i : i + Ways / 2]);
      });
      clean_registers<0, Ways / 2>(held);
      clean_registers<Ways / 2, Ways / 2>(held);
      unroll<Ways>([&](auto i) THOPS_INLINE_LAMBDA { base[wire(i)] = held[i]; });
    }
  }
};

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
    BitonicSort<Vector<Key>>{keys, sorted, padded_length_}.sort(0, ceil_log2(padded_length_));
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
