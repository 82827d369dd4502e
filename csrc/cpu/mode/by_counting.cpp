#include <algorithm>

#include "cpu/mode/strategies.h"

namespace thops::cpu::THOPS_ISA {
namespace {

template <class Key>
class DirectCounter {
 public:
  explicit DirectCounter(const ModeTask<Key>& task) : task_(task) {}

  Tally<Key> best_of(const Row<Key>& row) {
    RowParts parts(row.length);
    // A thread is only worth its own counters if it has more elements than those.
    parts.count = std::clamp<int64_t>(row.length / kKeys, 1, parts.count);
    const int64_t per_part = kKeys * kCopies;
    counts_.reserve(parts.count * per_part);
    parts.for_each([&](int64_t part, int64_t begin, int64_t end) {
      count(row, begin, end, counts_.data() + part * per_part);
    });

    uint32_t* totals = counts_.data();
    parallel_for(kKeys, parts.count > 2 ? 4096 : kKeys, [&](int64_t begin, int64_t end) {
      for (int64_t copy = 1; copy < parts.count * kCopies; ++copy) {
        for (int64_t i = begin; i < end; ++i) totals[i] += totals[copy * kKeys + i];
      }
    });
    if (task_.ignore_nan) totals[kKeys - 1] = 0;
    uint32_t most = 0;
    for (int64_t i = 0; i < kKeys; ++i) most = greater(most, totals[i]);
    if (most == 0) return {};
    int64_t ordinal = 0;
    while (!any_lane(load(totals + ordinal) == most)) ordinal += kLanes<uint32_t>;
    while (totals[ordinal] != most) ++ordinal;
    return {most, key_at_ordinal<Key>(ordinal)};
  }

 private:
  static constexpr int64_t kKeys = int64_t{1} << (8 * sizeof(Key));
  // Byte data is often runs of one value, whose increments would each wait for the one before.
  static constexpr int kCopies = sizeof(Key) == 1 ? 4 : 1;

  void count(const Row<Key>& row, int64_t begin, int64_t end, uint32_t* counts) const {
    std::fill_n(counts, kKeys * kCopies, 0);
    for_each_key_batch(task_.input.codec, row.bits, begin, end, [&](const Key* keys, int size) {
      for_each_address(keys, size, [&](int i, Key key) THOPS_INLINE_LAMBDA {
        ++counts[(i & (kCopies - 1)) * kKeys + key_ordinal(key)];
      });
    });
  }

  const ModeTask<Key>& task_;
  Buffer<uint32_t> counts_;
};

}  // namespace

template <class Key>
void mode_by_counting(const ModeTask<Key>& task) {
  mode_of_rows<DirectCounter<Key>>(task);
}

template void mode_by_counting(const ModeTask<int8_t>&);
template void mode_by_counting(const ModeTask<int16_t>&);

}  // namespace thops::cpu::THOPS_ISA
