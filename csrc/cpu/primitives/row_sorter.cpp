#include "cpu/primitives/row_sorter.h"

#include <functional>

#include "cpu/primitives/lane_masks.h"
#include "cpu/primitives/word_sort.h"

namespace thops::cpu::THOPS_ISA {
namespace {

// Bytes need only one pass of a radix sort, and narrow vectors make a network slow.
template <class Key>
constexpr int64_t kMaxKeysForNetwork =
    lesser<int64_t>(kLanes<int32_t>*(sizeof(Key) == 1 ? 64 : 1024), kLongestForNetwork);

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

// Numbers the keys in order, with as many bits as are asked for. The smallest and the largest,
// which are often padding far from the rest, get numbers of their own.
template <class Key>
class LeadingBits {
  using Bits = std::make_unsigned_t<Key>;

 public:
  LeadingBits(const Key* keys, int count, int bits)
      : last_(static_cast<Bits>((uint64_t{1} << bits) - 1)) {
    if constexpr (sizeof(Key) > 2) {
      Key smallest = kMaxKey<Key>;
      Key largest = kMinKey<Key>;
      Key gap = kMaxKey<Key>;
      for (int i = 0; i < count; ++i) {
        smallest = lesser(smallest, keys[i]);
        largest = greater(largest, keys[i]);
        gap = lesser<Key>(gap, (distance_from_zero(keys[i]) - 1) & kMaxKey<Key>);
      }
      // These distances wrap around, so that the extremes themselves seem farthest.
      Bits above = ~Bits{0};
      Bits below = ~Bits{0};
      for (int i = 0; i < count; ++i) {
        above = lesser<Bits>(above, key_ordinal(keys[i]) - key_ordinal(smallest) - 1);
        below = lesser<Bits>(below, key_ordinal(largest) - key_ordinal(keys[i]) - 1);
      }
      smallest_ = smallest;
      largest_ = largest;
      const Key low = key_at_ordinal<Key>(key_ordinal(smallest) + above + 1);
      const Key high = greater(low, key_at_ordinal<Key>(key_ordinal(largest) - below - 1));
      fit(low, high, gap);
      // Zeros are often many, and must not share a number with their neighbours.
      if (skipped_ > 0) fit(low, high, greater<Key>(gap - (Key{4} << skipped_), 0));
    }
  }

  bool tells_keys_apart() const { return skipped_ == 0; }

  THOPS_INLINE uint32_t of(Key key) const {
    if constexpr (sizeof(Key) <= 2) return key_ordinal(key);
    const Bits inner = (offset(key) >> skipped_) + 1;
    return static_cast<uint32_t>(key == smallest_ ? 0 : (key == largest_ ? last_ : inner));
  }

 private:
  THOPS_INLINE static Key distance_from_zero(Key key) { return key < 0 ? ~key : key; }

  // Half of a float's keys are of magnitudes below 1, and most data has none of the tiny ones.
  THOPS_INLINE Key without_gap(Key key) const {
    const Key distance = greater<Key>(distance_from_zero(key) - gap_, 0);
    return key < 0 ? ~distance : distance;
  }

  THOPS_INLINE Bits offset(Key key) const {
    return key_ordinal(without_gap(key)) - key_ordinal(low_);
  }

  // Leaves the keys from `low` to `high` the numbers between the first and the last.
  void fit(Key low, Key high, Key gap) {
    gap_ = gap;
    low_ = without_gap(low);
    skipped_ = greater(
        static_cast<int>(std::bit_width(offset(high))) - static_cast<int>(std::bit_width(last_)),
        0);
    if (offset(high) >> skipped_ > last_ - 2U) ++skipped_;
  }

  Bits last_;
  Key smallest_ = 0;
  Key largest_ = 0;
  Key gap_ = 0;
  Key low_ = 0;
  int skipped_ = 0;
};

// Finishes rows that are sorted by the leading bits of their keys. The values are the words that
// hold those above `position_bits`. Both arrays have room for a vector after the last item.
template <class Key>
void sort_close_keys(KeysAndValues<Key, uint32_t> items, KeysAndValues<Key, uint32_t> spare,
                     int count, int length, int position_bits) {
  constexpr int kWidth = kLanes<int32_t>;
  const Key* const keys = items.keys;
  const uint32_t* const words = items.values;
  const auto sort_run = [&](int member) {
    const int row = length == count ? 0 : member / length * length;
    const auto is_close = [&](int i) { return (words[i] ^ words[member]) >> position_bits == 0; };
    int first = member;
    int end = member + 1;
    while (first > row && is_close(first - 1)) --first;
    while (end < row + length && is_close(end)) ++end;
    const auto run = sort_by_key(items.from(first), spare, end - first);
    if (run.keys == spare.keys) run.copy_to(items.from(first), end - first);
    return end;
  };
  for (int i = 0; i < count - 1;) {
    const auto differences = (load(words + i) ^ load(words + i + 1)) >> position_bits;
    uint64_t falls = lanes_equal(Vector<int32_t>(differences), Vector<int32_t>{});
    if (falls != 0) {
      uint64_t by_keys = 0;
      for (int lane = 0; lane < kWidth; lane += kLanes<Key>)
        by_keys |= lanes_less(load(keys + i + lane + 1), load(keys + i + lane)) << lane;
      falls &= by_keys & first_bits(count - 1 - i);
    }
    i = falls == 0 ? i + kWidth : sort_run(i + std::countr_zero(falls));
  }
}

}  // namespace

// Sorts words that hold a key's leading bits above its position. Few keys differ in the remaining
// bits alone.
template <class Key>
auto RowSorter<Key>::sort_by_network(Items items, int rows, int length) -> Items {
  const int count = rows * length;
  const int64_t room = room_to_sort_words(rows, length) + kLanes<int32_t>;
  keys_.reserve(count + kVectorBytes);
  values_.reserve(room);
  words_.reserve(room);
  const Key* const keys = items.keys;
  int32_t* const words = words_.data();
  const Items sorted{keys_.data(), values_.data()};

  const int position_bits = std::bit_width(static_cast<uint32_t>(count - 1));
  const LeadingBits<Key> leading(keys, count, 32 - position_bits);
#pragma omp simd
  for (int i = 0; i < count; ++i)
    words[i] = static_cast<int32_t>(leading.of(keys[i]) << position_bits | i) ^ kMinKey<int32_t>;
  sort_words(words, rows, length, reinterpret_cast<int32_t*>(sorted.values));

  const uint32_t position_mask = (1U << position_bits) - 1;
  for_each_address(sorted.values, count, [=](int i, uint32_t word) THOPS_INLINE_LAMBDA {
    sorted.keys[i] = keys[word & position_mask];
  });
  if constexpr (sizeof(Key) > 2) {
    const Items spare{items.keys, reinterpret_cast<uint32_t*>(words)};
    if (!leading.tells_keys_apart()) sort_close_keys(sorted, spare, count, length, position_bits);
  }
  if (items.values == nullptr) {
    for (int i = 0; i < count; ++i) sorted.values[i] &= position_mask;
  } else {
    for_each_address(sorted.values, count, [=](int i, uint32_t word) THOPS_INLINE_LAMBDA {
      sorted.values[i] = items.values[word & position_mask];
    });
  }
  return sorted;
}

template <class Key>
auto RowSorter<Key>::sort(Items items, int64_t count) -> Items {
  // Sorted input gains nothing from the other methods, while ATen's branches are all predicted.
  const bool rises = std::is_sorted(items.keys, items.keys + count);
  const bool falls = !rises && std::is_sorted(items.keys, items.keys + count, std::greater());
  if (!rises && !falls && count <= kMaxKeysForNetwork<Key>)
    return sort_by_network(items, 1, static_cast<int>(count));

  const int64_t padded = round_up(count, greater(kLanes<Key>, kLanes<int32_t>));
  keys_.reserve(padded);
  values_.reserve(padded);
  if (items.values == nullptr) {
    words_.reserve(padded);
    items.values = reinterpret_cast<uint32_t*>(words_.data());
    std::iota(items.values, items.values + count, 0U);
  }
  if (falls) reverse_stably(items, count);
  return rises || falls ? items : sort_by_key(items, {keys_.data(), values_.data()}, count);
}

#define THOPS_INSTANTIATE(Key) template class RowSorter<Key>;
THOPS_FOR_EACH_KEY_TYPE(THOPS_INSTANTIATE)

}  // namespace thops::cpu::THOPS_ISA
