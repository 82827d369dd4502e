#pragma once

#include "cpu/primitives/radix_sort.h"
#include "cpu/runtime/host.h"

namespace thops::cpu::THOPS_ISA {

// A stable sort of one array after another, which reuses its buffers.
template <class Key>
class RowSorter {
 public:
  using Items = KeysAndValues<Key, uint32_t>;

  // Returns the items in ascending order of their keys: in place, or in its own arrays. Those have
  // room for whole vectors, and are the caller's until the next call. May overwrite `items`.
  Items sort(Items items, int64_t count);

 private:
  Buffer<Key> keys_;
  Buffer<uint32_t> values_;
};

}  // namespace thops::cpu::THOPS_ISA
