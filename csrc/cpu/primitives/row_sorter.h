#pragma once

#include "cpu/primitives/radix_sort.h"
#include "cpu/runtime/host.h"

namespace thops::cpu::THOPS_ISA {

// Positions in a longer row leave too few bits of a word for its keys, and a radix sort is faster.
inline constexpr int64_t kLongestForNetwork = 1 << 13;

// A stable sort of one array after another, which reuses its buffers.
template <class Key>
class RowSorter {
 public:
  using Items = KeysAndValues<Key, uint32_t>;

  // Returns the items in ascending order of their keys: in place, or in its own arrays. Those have
  // room for whole vectors, and are the caller's until the next call. May overwrite `items`.
  // Without values, the items have their positions for those.
  Items sort(Items items, int64_t count);

  // The same for each of some thousand keys' worth of rows, which follow one another and are at
  // most kLongestInLane long. The values are positions among all of the keys.
  Items sort_short_rows(Key* keys, int rows, int length) {
    return sort_by_network({keys, nullptr}, rows, length);
  }

 private:
  Items sort_by_network(Items items, int rows, int length);

  Buffer<int32_t> words_;
  Buffer<Key> keys_;
  Buffer<uint32_t> values_;
};

}  // namespace thops::cpu::THOPS_ISA
