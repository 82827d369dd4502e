#include "cpu/primitives/slices/key_counts.h"
#include "cpu/selection/row_selector.h"
#include "cpu/selection/strategies.h"
#include "cpu/selection/wanted_ranks.h"

namespace thops::cpu::THOPS_ISA {

template <class Key>
void select_by_rows(const SelectTask<Key>& task) {
  parallel_rows(task.input, /*elements_per_thread=*/8192, [&](RowReader<Key>& reader) {
    RowSelector<Key> selector(task.input.codec);
    WantedRanks<Key> wanted(task);
    const Buffer<Found<Key>> found(wanted.most());
    while (const Row<Key> row = reader.next()) {
      const uint32_t largest = selector.take(row.bits, row.length);
      selector.find(wanted.given(largest), 0, task.indices != nullptr, found.data());
      wanted.write(row.at, found.data());
    }
  });
}

template <class Key>
void select_by_counting(const SelectTask<Key>& task) {
  parallel_rows(task.input, /*elements_per_thread=*/8192, [&](RowReader<Key>& reader) {
    KeyCounts<Key> counter;
    WantedRanks<Key> wanted(task);
    const Buffer<Found<Key>> found(wanted.most());
    while (const Row<Key> row = reader.next()) {
      const uint32_t* counts = counter.of(task.input.codec, row);
      Found<Key>* next = found.data();
      int64_t ordinal = 0;
      int64_t before = 0;
      for (const uint32_t rank : wanted.given(counts[KeyCounts<Key>::kKeys - 1])) {
        while (before + counts[ordinal] <= rank) before += counts[ordinal++];
        *next++ = {key_at_ordinal<Key>(ordinal), 0};
      }
      wanted.write(row.at, found.data());
    }
  });
}

#define THOPS_INSTANTIATE(Key) template void select_by_rows(const SelectTask<Key>&);
THOPS_FOR_EACH_KEY_TYPE(THOPS_INSTANTIATE)
template void select_by_counting(const SelectTask<int8_t>&);
template void select_by_counting(const SelectTask<int16_t>&);

}  // namespace thops::cpu::THOPS_ISA
