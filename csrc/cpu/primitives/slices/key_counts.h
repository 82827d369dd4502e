#pragma once

#include <algorithm>

#include "cpu/primitives/slices/rows.h"

namespace thops::cpu::THOPS_ISA {

// Counts how often each possible key occurs in a row. For 1- and 2-byte keys.
template <class Key>
class KeyCounts {
 public:
  static constexpr int64_t kKeys = int64_t{1} << (8 * sizeof(Key));

  // The counts by ordinal, valid until the next call.
  uint32_t* of(KeyCodec<Key> codec, const Row<Key>& row) {
    RowParts parts(row.length);
    // A thread is only worth its own counters if it has more elements than those.
    parts.count = std::clamp<int64_t>(row.length / (2 * kKeys), 1, parts.count);
    const int64_t per_part = kKeys * kCopies;
    counts_.reserve(parts.count * per_part);
    parts.for_each([&](int64_t part, int64_t begin, int64_t end) {
      uint32_t* counts = counts_.data() + part * per_part;
      std::fill_n(counts, per_part, 0);
      for_each_key_batch(codec, row.bits, begin, end, [&](const Key* keys, int size) {
        for_each_address(keys, size, [&](int i, Key key) THOPS_INLINE_LAMBDA {
          ++counts[(i & (kCopies - 1)) * kKeys + key_ordinal(key)];
        });
      });
    });

    uint32_t* totals = counts_.data();
    parallel_for(kKeys, parts.count > 2 ? 4096 : kKeys, [&](int64_t begin, int64_t end) {
      for (int64_t copy = 1; copy < parts.count * kCopies; ++copy) {
        for (int64_t i = begin; i < end; ++i) totals[i] += totals[copy * kKeys + i];
      }
    });
    return totals;
  }

 private:
  // Byte data is often runs of one value, whose increments would each wait for the one before.
  static constexpr int kCopies = sizeof(Key) == 1 ? 4 : 1;

  Buffer<uint32_t> counts_;
};

}  // namespace thops::cpu::THOPS_ISA
