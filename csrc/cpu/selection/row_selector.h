#pragma once

#include <span>
#include <utility>

#include "cpu/primitives/slices/key_counts.h"
#include "cpu/primitives/slices/rows.h"
#include "cpu/selection/quickselect.h"
#include "cpu/selection/strategies.h"

namespace thops::cpu::THOPS_ISA {

// Finds keys by rank in one row after another, reusing its buffers.
template <class Key>
class RowSelector {
 public:
  using Wide = WideKey<Key>;

  RowSelector(KeyCodec<Key> codec, RowMethod method) : codec_(codec), method_(method) {}

  // Sets found[i] to the key at ranks[i], which ascend. Returns how many keys are the largest, if
  // asked to count them.
  uint32_t select(const Row<Key>& row, std::span<const uint32_t> ranks, bool count_largest,
                  Wide* found);

 private:
  uint32_t select_by_counting(const Row<Key>& row, std::span<const uint32_t> ranks, Wide* found);
  uint32_t select_in_copy(const Row<Key>& row, std::span<const uint32_t> ranks, bool count_largest,
                          Wide* found);
  uint32_t select_in_bracket(const Row<Key>& row, std::span<const uint32_t> ranks, Wide* found);
  std::pair<Wide, Wide> sample_bracket(const Row<Key>& row, std::span<const uint32_t> ranks,
                                       double margin);

  KeyCodec<Key> codec_;
  RowMethod method_;
  Buffer<Wide> keys_;
  Buffer<Wide> spare_;
  KeyCounts<std::conditional_t<sizeof(Key) <= 2, Key, int8_t>> counts_;
};

}  // namespace thops::cpu::THOPS_ISA
