#pragma once

#include "core/primitives/sorting_network.h"
#include "cpu/primitives/simd.h"

// Sorts each lane of an array of vectors on its own. That is all vector min and max, with no
// shuffle and no branch on the data.
namespace thops::cpu::THOPS_ISA {

template <int Count, class V>
void sort_in_registers(const V* source, V* target) {
  V held[Count];
  unroll<Count>([&](auto i) THOPS_INLINE_LAMBDA { held[i] = source[i()]; });
  sort_registers(held);
  unroll<Count>([&](auto i) THOPS_INLINE_LAMBDA { target[i()] = held[i]; });
}

// The first stages of a merge of `Ways` parts. `Mirrored` marks the very first, which compares the
// two ascending halves end to end.
template <int Ways, bool Mirrored, class V, class Clamp>
THOPS_INLINE void merge_parts(V* base, int64_t part, Clamp clamp) {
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

// base[spare] stands for all wires from there on.
template <int Ways, bool Mirrored, class V>
void merge_parts_up_to(V* base, int64_t part, int64_t spare) {
  if (Ways * part <= spare) {
    merge_parts<Ways, Mirrored>(base, part, [](int64_t wire) { return wire; });
  } else {
    merge_parts<Ways, Mirrored>(base, part, [=](int64_t wire) { return lesser(wire, spare); });
  }
}

// A bitonic merge sort in the form whose comparators all point the same way. Wires past the end
// would hold the largest key and never change, so one spare vector stands for all of them and work
// that lies wholly past the end is skipped: the cost grows smoothly between powers of two.
//
// `Block` vectors are sorted, or finished off, without leaving the registers. A stretch of some
// level has 2^level blocks.
template <class V, int Block>
struct BitonicSort {
  const V* source;
  V* wires;
  int64_t length;  // whole blocks; unless they fill a level, wires[length] is the spare

  void sort(int64_t first, int level) const {
    if (level == 0) return sort_in_registers<Block>(source + first, wires + first);
    const int64_t middle = first + (int64_t{Block} << (level - 1));
    sort(first, level - 1);
    if (middle >= length) return;
    sort(middle, level - 1);
    merge<true>(first, level);
  }

  // Sorts a stretch that rises and then falls, or is a rotation of such a sequence.
  void clean(int64_t first, int level) const {
    level == 0 ? clean_block(first) : merge<false>(first, level);
  }

 private:
  // Stages of a merge done in one pass over memory. A pass touches 2^stages vectors that can be a
  // power of two apart, which must not outnumber the ways of a cache set.
  static constexpr int kMaxStagesPerPass = 3;

  void clean_block(int64_t first) const {
    V block[Block];
    V* target = wires + first;
    unroll<Block>([&](auto i) THOPS_INLINE_LAMBDA { block[i] = target[i()]; });
    clean_registers<0, Block>(block);
    unroll<Block>([&](auto i) THOPS_INLINE_LAMBDA { target[i()] = block[i]; });
  }

  // Depth first, so that the small merges run in L1.
  template <bool Mirrored>
  void merge(int64_t first, int level) const {
    const int stages = (level - 1) % kMaxStagesPerPass + 1;
    const int64_t part = int64_t{Block} << (level - stages);
    if (stages == 1) merge_parts_up_to<2, Mirrored>(wires + first, part, length - first);
    if (stages == 2) merge_parts_up_to<4, Mirrored>(wires + first, part, length - first);
    if (stages == 3) merge_parts_up_to<8, Mirrored>(wires + first, part, length - first);
    const int64_t end = lesser(first + (part << stages), length);
    for (int64_t start = first; start < end; start += part) clean(start, level - stages);
  }
};

}  // namespace thops::cpu::THOPS_ISA
