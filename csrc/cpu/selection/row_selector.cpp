#include "cpu/selection/row_selector.h"

#include <algorithm>
#include <numeric>

#include "cpu/primitives/quickselect.h"
#include "cpu/primitives/slices/rows.h"
#include "cpu/primitives/vector_sort.h"

namespace thops::cpu::THOPS_ISA {
namespace {

// From this many ranks on, one sort is cheaper than a search for each index.
constexpr size_t kMinRanksToSort = 256;

// Up to this many, narrow keys are bisected sooner than they are widened and partitioned.
template <class Key>
constexpr size_t kMaxRanksToBisect = sizeof(Key) == 1 ? 32 : 8;

// Narrow keys are padded to a multiple of this with the largest key.
template <class Key>
constexpr int kStep = 4 * kLanes<Key>;

template <class Key>
THOPS_INLINE int64_t count_below(const Key* keys, int64_t count, Key bound) {
  const Vector<Key> bounds = broadcast(bound);
  int64_t below = 0;
  for (int64_t i = 0; i < count; i += kStep<Key>) {
    unroll<4>([&](auto k) THOPS_INLINE_LAMBDA {
      below += std::popcount(lanes_less(load(keys + i + k * kLanes<Key>), bounds));
    });
  }
  return below;
}

// Settles one bit of the key with each pass. Narrow keys have few bits and many lanes, so this is
// faster than moving them, and it takes the same time on any data.
template <class Key>
Key bisect(const Key* keys, int64_t count, int64_t rank) {
  int key = kMinKey<Key>;
  for (int step = 1 << (8 * sizeof(Key) - 1); step > 0; step /= 2)
    key += step & -int{count_below(keys, count, static_cast<Key>(key + step)) <= rank};
  return static_cast<Key>(key);
}

// The key at `rank`, given the one at the rank before.
template <class Key>
Key successor(const Key* keys, int64_t count, int64_t rank, Key before) {
  if (before == kMaxKey<Key> || count_below(keys, count, static_cast<Key>(before + 1)) > rank)
    return before;
  Vector<Key> next = broadcast(kMaxKey<Key>);
  for (int64_t i = 0; i < count; i += kLanes<Key>)
    next = load(keys + i) > before ? lesser(next, load(keys + i)) : next;
  return smallest_lane(next);
}

}  // namespace

template <class Key>
Key* RowSelector<Key>::make_room(int64_t count) {
  count_ = count;
  keys_.reserve(count + kStep<Key>);
  return keys_.data();
}

template <class Key>
uint32_t RowSelector<Key>::take(const Key* bits, int64_t count) {
  bits_ = bits;
  Key* keys = make_room(count);
  const KeyCodec<Key> codec = codec_;
  uint32_t largest = 0;
  const auto add = [&](int64_t i, Vector<Key> some, uint64_t valid) THOPS_INLINE_LAMBDA {
    some = codec.encode(some);
    largest += std::popcount(lanes_equal(some, broadcast(kMaxKey<Key>)) & valid);
    store(keys + i, some);
  };
  int64_t i = 0;
  for (; i + kLanes<Key> <= count; i += kLanes<Key>) {
    prefetch_ahead(bits + i);
    add(i, load(bits + i), ~uint64_t{0});
  }
  if (i < count) add(i, load_first(bits + i, count - i), first_bits(count - i));
  return largest;
}

template <class Key>
void RowSelector<Key>::find_keys(std::span<const uint32_t> ranks, int64_t first_rank, Key* found) {
  Key* keys = keys_.data();
  if constexpr (sizeof(Key) > 2) {
    spare_.reserve(count_ + kPartitionSlack);
    quickselect(keys, spare_.data(), count_, ranks, first_rank, found);
  } else {
    for (int i = 0; i < kStep<Key>; i += kLanes<Key>)
      store(keys + count_ + i, broadcast(kMaxKey<Key>));
    if constexpr (sizeof(Key) == 2) {
      // Each of sixteen passes would mostly wait for the one before.
      if (count_ <= kStep<Key>) {
        sort_vectors(keys, ceil_div(count_, kLanes<Key>));
        for (const uint32_t rank : ranks) *found++ = keys[rank - first_rank];
        return;
      }
    }
    if (ranks.size() > kMaxRanksToBisect<Key>) {
      const int64_t room = room_to_partition(count_);
      spare_.reserve(2 * room + std::ssize(ranks));
      int32_t* wide = spare_.data();
      std::copy_n(keys, count_, wide);
      quickselect(wide, wide + room, count_, ranks, first_rank, wide + 2 * room);
      std::copy_n(wide + 2 * room, ranks.size(), found);
      return;
    }
    for (size_t i = 0; i < ranks.size(); ++i) {
      found[i] = i > 0 && ranks[i] == ranks[i - 1] + 1
                     ? successor(keys, count_, ranks[i] - first_rank, found[i - 1])
                     : bisect(keys, count_, ranks[i] - first_rank);
    }
  }
}

template <class Key>
Key RowSelector<Key>::key_at(uint32_t rank) {
  Key key = 0;
  find_keys({&rank, 1}, 0, &key);
  return key;
}

template <class Key>
void RowSelector<Key>::find(std::span<const uint32_t> ranks, int64_t first_rank, bool wants_indices,
                            Found<Key>* found) {
  if (wants_indices && ranks.size() >= kMinRanksToSort) {
    positions_.reserve(count_);
    std::iota(positions_.data(), positions_.data() + count_, 0U);
    const auto [keys, positions] = sorter_.sort({keys_.data(), positions_.data()}, count_);
    for (const uint32_t rank : ranks) {
      const Key* at = keys + (rank - first_rank);
      if (at > keys && at[-1] == *at) at = std::lower_bound<const Key*>(keys, at, *at);
      *found++ = {*at, positions[at - keys]};
    }
    return;
  }
  found_.reserve(std::ssize(ranks));
  find_keys(ranks, first_rank, found_.data());
  for (int64_t i = 0; i < std::ssize(ranks); ++i) {
    found[i] = {found_[i], 0};
    if (wants_indices) found[i].index = search(codec_, bits_, count_, found_[i]);
  }
}

#define THOPS_INSTANTIATE(Key) template class RowSelector<Key>;
THOPS_FOR_EACH_KEY_TYPE(THOPS_INSTANTIATE)

}  // namespace thops::cpu::THOPS_ISA
