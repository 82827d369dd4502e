#pragma once

#include "cpu/primitives/radix_sort.h"
#include "cpu/runtime/host.h"

namespace thops::cpu::THOPS_ISA {

// A stable sort of one array after another, which reuses its buffers.
template <class Key>
class RowSorter {
 public:
  using Sorted = KeysAndValues<Key, uint32_t>;

  // The keys in ascending order, and where each was. Both arrays have room for whole vectors,
  // and are the caller's until the next call.
  Sorted sort(const Key* keys, int64_t count);

 private:
  bool sort_by_network(const Key* keys, int count, Sorted sorted, int32_t* words) const;

  Buffer<Key> keys_;
  Buffer<uint32_t> positions_;
};

}  // namespace thops::cpu::THOPS_ISA
