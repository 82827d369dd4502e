#include "cpu/primitives/row_sorter.h"

#include <functional>

#include "cpu/primitives/vector_sort.h"

namespace thops::cpu::THOPS_ISA {
namespace {

// Past these counts a radix sort is faster. Bytes need only one pass of it.
template <class Key>
constexpr int64_t kMaxKeysForNetwork = kLanes<int32_t>*(sizeof(Key) == 1 ? 32 : 256);

// Puts keys that only fall in order, with ties in order of position.
template <class Items>
void reverse_stably(Items items, int64_t count) {
  const auto [keys, positions] = items;
  std::reverse(keys, keys + count);
  std::reverse(positions, positions + count);
  for (int64_t first = 0, end = 1; first < count; first = end++) {
    while (end < count && keys[end] == keys[first]) ++end;
    std::reverse(positions + first, positions + end);
  }
}

// Sorts words that hold a key's leading bits above its position. Few keys differ in the remaining
// bits alone. If too many do, it returns false, and `sorted` is of no use.
template <class Key>
bool sort_by_network(KeysAndValues<Key, uint32_t> items, int count,
                     KeysAndValues<Key, uint32_t> sorted) {
  const Key* keys = items.keys;
  auto* words = reinterpret_cast<int32_t*>(sorted.values);
  using Bits = std::make_unsigned_t<Key>;
  const int position_bits = std::bit_width(static_cast<uint32_t>(count - 1));
  Key smallest = kMinKey<Key>;
  int skipped_bits = 0;
  if constexpr (sizeof(Key) > 2) {
    Key largest = smallest = keys[0];
    for (int i = 0; i < count; ++i) {
      smallest = lesser(smallest, keys[i]);
      largest = greater(largest, keys[i]);
    }
    const int bits = std::bit_width<Bits>(key_ordinal(largest) - key_ordinal(smallest));
    skipped_bits = greater(bits + position_bits - 31, 0);
  }
  const auto padded = static_cast<int>(round_up(count, kLanes<int32_t>));
  store(words + padded - kLanes<int32_t>, broadcast(kMaxKey<int32_t>));
  for (int i = 0; i < count; ++i) {
    const auto offset = static_cast<Bits>(key_ordinal(keys[i]) - key_ordinal(smallest));
    words[i] = static_cast<int32_t>(offset >> skipped_bits) << position_bits | i;
  }
  sort_vectors(words, padded / kLanes<int32_t>);
  for (int i = 0; i < count; ++i) {
    const int position = words[i] & ((1 << position_bits) - 1);
    sorted.keys[i] = keys[position];
    sorted.values[i] = items.values[position];
  }
  return skipped_bits == 0 || sort_by_insertion(sorted, count, /*moves_left=*/4 * count + 256);
}

}  // namespace

template <class Key>
auto RowSorter<Key>::sort(Items items, int64_t count) -> Items {
  // Sorted input gains nothing from the other methods, while ATen's branches are all predicted.
  if (count > 4 * kLanes<int32_t>) {
    if (std::is_sorted(items.keys, items.keys + count)) return items;
    if (std::is_sorted(items.keys, items.keys + count, std::greater())) {
      reverse_stably(items, count);
      return items;
    }
  }
  const int64_t padded = round_up(count, greater(kLanes<Key>, kLanes<int32_t>));
  keys_.reserve(padded);
  values_.reserve(padded);
  const Items own{keys_.data(), values_.data()};
  if (count <= kMaxKeysForNetwork<Key> && sort_by_network(items, static_cast<int>(count), own))
    return own;
  return sort_by_key(items, own, count);
}

#define THOPS_INSTANTIATE(Key) template class RowSorter<Key>;
THOPS_FOR_EACH_KEY_TYPE(THOPS_INSTANTIATE)

}  // namespace thops::cpu::THOPS_ISA
