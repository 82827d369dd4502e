#pragma once

#include <algorithm>
#include <bit>
#include <numeric>

#include "core/base/arithmetic.h"
#include "core/primitives/ordered_key.h"
#include "cpu/primitives/simd.h"

namespace thops::cpu::THOPS_ISA {

template <class Key>
struct KeysAndPositions {
  Key* keys;
  Key* positions;

  KeysAndPositions from(int64_t start) const { return {keys + start, positions + start}; }
};

template <class Key>
void sort_by_insertion(KeysAndPositions<Key> items, int64_t count) {
  for (int64_t next = 1; next < count; ++next) {
    for (int64_t i = next; i > 0 && items.keys[i] < items.keys[i - 1]; --i) {
      std::swap(items.keys[i], items.keys[i - 1]);
      std::swap(items.positions[i], items.positions[i - 1]);
    }
  }
}

// A stable sort. Its radix passes cover only enough leading bits to tell most keys apart, and the
// runs that agree in those are then sorted one by one.
template <class Key>
void sort_by_key(KeysAndPositions<Key> items, KeysAndPositions<Key> spare, int64_t count) {
  constexpr int64_t kMaxInserted = 32;
  if (count <= kMaxInserted) return sort_by_insertion(items, count);

  using Bits = std::make_unsigned_t<Key>;
  Key smallest = items.keys[0];
  Key largest = smallest;
  for (int64_t i = 1; i < count; ++i) {
    smallest = lesser(smallest, items.keys[i]);
    largest = greater(largest, items.keys[i]);
  }
  const auto offset = [=](Key key) -> Bits { return key_ordinal(key) - key_ordinal(smallest); };
  const auto bits = static_cast<int>(std::bit_width(offset(largest)));
  // The 16 beyond those of the count are for a sign and an exponent, which tell few keys apart.
  const auto leading_bits = static_cast<int>(round_up(ceil_log2(count) + 16, 8));
  const int skipped_bits = greater(0, bits - leading_bits);

  KeysAndPositions<Key> from = items;
  KeysAndPositions<Key> to = spare;
  for (int shift = skipped_bits; shift < bits; shift += 8) {
    const auto digit = [=](Key key) { return offset(key) >> shift & 0xff; };
    uint32_t starts[256] = {};
    for (int64_t i = 0; i < count; ++i) ++starts[digit(from.keys[i])];
    if (starts[digit(from.keys[0])] == count) continue;
    std::exclusive_scan(starts, starts + 256, starts, 0U);
    for_each_address(from.keys, count, [&](int64_t i, Key key) THOPS_INLINE_LAMBDA {
      const uint32_t place = starts[digit(key)]++;
      to.keys[place] = key;
      to.positions[place] = from.positions[i];
    });
    std::swap(from, to);
  }
  if (from.keys != items.keys) {
    std::copy_n(from.keys, count, items.keys);
    std::copy_n(from.positions, count, items.positions);
  }

  if (skipped_bits == 0) return;
  const auto leading = [&](int64_t i) { return offset(items.keys[i]) >> skipped_bits; };
  for (int64_t first = 0, end = 1; first < count; first = end++) {
    while (end < count && leading(end) == leading(first)) ++end;
    if (end - first > 1) sort_by_key(items.from(first), spare, end - first);
  }
}

}  // namespace thops::cpu::THOPS_ISA
