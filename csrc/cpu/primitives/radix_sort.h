#pragma once

#include <algorithm>
#include <bit>
#include <numeric>

#include "core/base/arithmetic.h"
#include "core/primitives/ordered_key.h"
#include "cpu/primitives/simd.h"

namespace thops::cpu::THOPS_ISA {

template <class Key, class Value>
struct KeysAndValues {
  Key* keys;
  Value* values;

  KeysAndValues from(int64_t start) const { return {keys + start, values + start}; }

  void copy_to(KeysAndValues other, int64_t count) const {
    std::copy_n(keys, count, other.keys);
    std::copy_n(values, count, other.values);
  }
};

// Returns false, with the items in some order, if that would take too many moves.
template <class Items>
bool sort_by_insertion(Items items, int64_t count, int64_t moves_left = INT64_MAX) {
  for (int64_t next = 1; next < count; ++next) {
    for (int64_t i = next; i > 0 && items.keys[i] < items.keys[i - 1]; --i, --moves_left) {
      std::swap(items.keys[i], items.keys[i - 1]);
      std::swap(items.values[i], items.values[i - 1]);
    }
    if (moves_left < 0) return false;
  }
  return true;
}

// A stable sort by the low `Bytes` bytes of number(key). One read counts them all, and a byte that
// all keys share costs no pass.
template <int Bytes, class Items, class Number>
Items sort_by_bytes(Items items, Items spare, int64_t count, Number number) {
  uint32_t starts[Bytes][256] = {};
  for (int64_t i = 0; i < count; ++i) {
    unroll<Bytes>([&, bits = number(items.keys[i])](auto byte)
                      THOPS_INLINE_LAMBDA { ++starts[byte][bits >> 8 * byte & 0xff]; });
  }
  for (int byte = 0; byte < Bytes; ++byte) {
    const auto digit = [=](auto key) { return number(key) >> 8 * byte & 0xff; };
    uint32_t* next = starts[byte];
    if (next[digit(items.keys[0])] == count) continue;
    std::exclusive_scan(next, next + 256, next, 0U);
    for_each_address(items.keys, count, [&](int64_t i, auto key) THOPS_INLINE_LAMBDA {
      const uint32_t place = next[digit(key)]++;
      spare.keys[place] = key;
      spare.values[place] = items.values[i];
    });
    std::swap(items, spare);
  }
  return items;
}

// A stable sort of fewer than 2^32 items. Returns where they ended up: in `items` or in `spare`.
// Radix passes cover only the leading 32 bits in which the keys differ, which tell most apart. The
// runs that agree in those are then sorted one by one.
template <class Key, class Value>
KeysAndValues<Key, Value> sort_by_key(KeysAndValues<Key, Value> items,
                                      KeysAndValues<Key, Value> spare, int64_t count) {
  constexpr int64_t kMaxInserted = 32;
  if (count <= kMaxInserted) {
    sort_by_insertion(items, count);
    return items;
  }
  if constexpr (sizeof(Key) == 1) {
    return sort_by_bytes<1>(items, spare, count, [](Key key) { return key_ordinal(key); });
  } else {
    Key smallest = items.keys[0];
    Key largest = smallest;
    for (int64_t i = 1; i < count; ++i) {
      smallest = lesser(smallest, items.keys[i]);
      largest = greater(largest, items.keys[i]);
    }
    using Bits = std::make_unsigned_t<Key>;
    const auto offset = [=](Key key) -> Bits { return key_ordinal(key) - key_ordinal(smallest); };
    const auto bits = static_cast<int>(std::bit_width(offset(largest)));
    if (bits <= 16) return sort_by_bytes<2>(items, spare, count, offset);

    const int skipped_bits = sizeof(Key) == 8 ? greater(0, bits - 32) : 0;
    const auto leading = [=](Key key) {
      return static_cast<uint32_t>(offset(key) >> skipped_bits);
    };
    const auto sorted = sort_by_bytes<4>(items, spare, count, leading);
    const auto other = sorted.keys == items.keys ? spare : items;
    for (int64_t first = 0, end = 1; skipped_bits > 0 && first < count; first = end++) {
      while (end < count && leading(sorted.keys[end]) == leading(sorted.keys[first])) ++end;
      if (end - first == 1) continue;
      const auto run = sort_by_key(sorted.from(first), other, end - first);
      if (run.keys == other.keys) run.copy_to(sorted.from(first), end - first);
    }
    return sorted;
  }
}

}  // namespace thops::cpu::THOPS_ISA
