#pragma once

#include <optional>

#include "core/mode/problem.h"
#include "cpu/primitives/partition.h"
#include "cpu/primitives/slices/rows.h"
#include "cpu/primitives/widen.h"

namespace thops::cpu::THOPS_ISA {

// Writes the keys of `count` elements, as wide as partitions need them, in whole vectors.
template <class Key>
void encode_wide(KeyCodec<Key> codec, const Key* bits, int64_t count, WideKey<Key>* keys) {
  for_each_key_batch(codec, bits, 0, count, [&](const Key* batch, int size) {
    for (int i = 0; i < size; i += kLanes<WideKey<Key>>)
      store(keys + i, load_widened<WideKey<Key>>(batch + i));
    keys += size;
  });
}

// Improves on `best` with the most frequent of `count` keys, other than `ignored` if that is given.
// Overwrites `keys`, and `spare`, which is as large. Both need kPartitionSlack.
//
// A filter drops most keys that occur once. Then comes a quicksort that keeps no order. It counts
// the copies of each pivot as it drops them, and skips every part that is too small to hold a
// winner.
template <class Wide>
void find_longest_run(Wide* keys, Wide* spare, int64_t count, std::optional<Wide> ignored,
                      Tally<Wide>& best);

template <class Key>
std::optional<WideKey<Key>> ignored_key(const ModeTask<Key>& task) {
  return task.ignore_nan ? std::optional<WideKey<Key>>(kMaxKey<Key>) : std::nullopt;
}

// A tally with no count stands for a slice of ignored NaNs.
template <class Key>
Tally<Key> narrowed(Tally<WideKey<Key>> tally) {
  return tally.count == 0 ? Tally<Key>{} : Tally<Key>{tally.count, static_cast<Key>(tally.key)};
}

}  // namespace thops::cpu::THOPS_ISA
