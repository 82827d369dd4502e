#pragma once

#include <span>

#include "core/primitives/select.h"
#include "cpu/primitives/row_sorter.h"

namespace thops::cpu::THOPS_ISA {

// Finds keys by rank in one array after another, which should fit in cache. It reuses its buffers.
template <class Key>
class RowSelector {
 public:
  explicit RowSelector(KeyCodec<Key> codec) : codec_(codec) {}

  // Takes the elements for the next find(). Returns how many have the largest key.
  uint32_t take(const Key* bits, int64_t count);

  // Sets found[i] to the key at rank ranks[i] - first_rank. The ranks ascend.
  void find(std::span<const uint32_t> ranks, int64_t first_rank, bool wants_indices,
            Found<Key>* found);

  // Room for `count` keys that the caller then writes, for the next key_at().
  Key* make_room(int64_t count);
  Key key_at(uint32_t rank);

 private:
  void find_keys(std::span<const uint32_t> ranks, int64_t first_rank, Key* found);

  KeyCodec<Key> codec_;
  const Key* bits_ = nullptr;
  int64_t count_ = 0;
  Buffer<Key> keys_;
  Buffer<WideKey<Key>> spare_;
  Buffer<Key> found_;
  Buffer<uint32_t> positions_;
  RowSorter<Key> sorter_;
};

}  // namespace thops::cpu::THOPS_ISA
