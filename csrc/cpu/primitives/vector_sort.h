#pragma once

#include "core/primitives/sorting_network.h"
#include "cpu/primitives/simd.h"

// A bitonic sort of keys that run along the lanes. It has no branch on the data.
namespace thops::cpu::THOPS_ISA {

// Orders each lane i against lane i ^ Distance.
template <int Distance, class V>
THOPS_INLINE V order_lanes(V keys) {
  constexpr int kCount = sizeof(V) / sizeof(keys[0]);
  const V other = swap_lanes<Distance>(keys);
  return [&]<int... Lane>(std::integer_sequence<int, Lane...>) THOPS_INLINE_LAMBDA {
    return shuffle<((Lane ^ Distance) < Lane ? Lane + kCount : Lane)...>(lesser(keys, other),
                                                                         greater(keys, other));
  }
  (std::make_integer_sequence<int, kCount>{});
}

// Sorts each `Size` lanes, which rise and then fall, or are a rotation of such a sequence.
template <int Size, class V>
THOPS_INLINE V clean_lanes(V keys) {
  if constexpr (Size == 1) {
    return keys;
  } else {
    return clean_lanes<Size / 2>(order_lanes<Size / 2>(keys));
  }
}

template <int Size, class V>
THOPS_INLINE V sort_lanes(V keys) {
  if constexpr (Size == 1) {
    return keys;
  } else {
    return clean_lanes<Size / 2>(order_lanes<Size - 1>(sort_lanes<Size / 2>(keys)));
  }
}

// Sorts the keys of `vectors` whole vectors. All comparators point the same way, so those that
// reach past the end are left out, and the count need not be a power of two.
template <class Key>
void sort_vectors(Key* keys, int64_t vectors) {
  constexpr int kWidth = kLanes<Key>;
  using V = Vector<Key>;
  const auto at = [=](int64_t i) THOPS_INLINE_LAMBDA { return keys + i * kWidth; };
  for (int64_t i = 0; i < vectors; ++i) store(at(i), sort_lanes<kWidth>(load(at(i))));
  for (int64_t half = 1; half < vectors; half *= 2) {
    for (int64_t first = 0; first + half < vectors; first += 2 * half) {
      const int64_t end = lesser(first + 2 * half, vectors);
      // The lanes of the upper half stay reversed. The steps that follow do not mind.
      for (int64_t high = first + half, low = high - 1; high < end; ++high, --low) {
        V smaller = load(at(low));
        V larger = swap_lanes<kWidth - 1>(load(at(high)));
        order_pair(smaller, larger);
        store(at(low), smaller);
        store(at(high), larger);
      }
      for (int64_t gap = half / 2; gap > 0; gap /= 2) {
        for (int64_t low = first; low + gap < end; low = (low + gap + 1) & ~gap) {
          V smaller = load(at(low));
          V larger = load(at(low + gap));
          order_pair(smaller, larger);
          store(at(low), smaller);
          store(at(low + gap), larger);
        }
      }
      for (int64_t i = first; i < end; ++i) store(at(i), clean_lanes<kWidth>(load(at(i))));
    }
  }
}

}  // namespace thops::cpu::THOPS_ISA
