#include <algorithm>

#include "cpu/selection/row_selector.h"
#include "cpu/selection/strategies.h"

namespace thops::cpu::THOPS_ISA {
namespace {

// The distinct ranks that a task's targets need, ascending, and the keys found at them.
template <class Key>
class WantedRanks {
 public:
  explicit WantedRanks(const SelectTask<Key>& task)
      : task_(task), ranks_(2 * task.targets()), keys_(2 * task.targets()) {
    list(0);
  }

  uint32_t nans() const { return nans_; }
  std::span<const uint32_t> ranks() const { return {ranks_.data(), count_}; }
  WideKey<Key>* keys() const { return keys_.data(); }

  void list(uint32_t nans) {
    nans_ = nans;
    uint32_t* end = ranks_.data();
    for (int64_t number = 0; number < task_.targets(); ++number) {
      const Target target = task_.target(number, nans);
      *end++ = target.rank;
      *end++ = target.next_rank();
    }
    std::sort(ranks_.data(), end);
    count_ = std::unique(ranks_.data(), end) - ranks_.data();
  }

  Key key_at(uint32_t rank) const {
    return static_cast<Key>(
        keys_[std::lower_bound(ranks_.data(), ranks_.data() + count_, rank) - ranks_.data()]);
  }

 private:
  const SelectTask<Key>& task_;
  Buffer<uint32_t> ranks_;
  Buffer<WideKey<Key>> keys_;
  size_t count_ = 0;
  uint32_t nans_ = 0;
};

}  // namespace

template <class Key>
void select_by_rows(const SelectTask<Key>& task, RowMethod method) {
  parallel_rows(task.input, /*elements_per_thread=*/8192, [&](RowReader<Key>& reader) {
    RowSelector<Key> selector(task.input.codec, method);
    WantedRanks<Key> wanted(task);
    while (const Row<Key> row = reader.next()) {
      // NaNs are counted on the way, on the guess that there are as many as in the last row.
      const uint32_t largest =
          selector.select(row, wanted.ranks(), task.counts_nans(), wanted.keys());
      if (task.counts_nans() && largest != wanted.nans()) {
        wanted.list(largest);
        selector.select(row, wanted.ranks(), false, wanted.keys());
      }
      const auto find = [&](uint32_t rank) {
        const Key key = wanted.key_at(rank);
        const int64_t index = task.indices ? first_index_of(task.input.codec, row, key) : 0;
        return Found<Key>{key, static_cast<uint32_t>(index)};
      };
      for (int64_t number = 0; number < task.targets(); ++number) {
        const Target target = task.target(number, wanted.nans());
        const Found<Key> found = find(target.rank);
        task.write(row.at, number, target, found,
                   target.weight > 0 ? find(target.rank + 1) : found);
      }
    }
  });
}

#define THOPS_INSTANTIATE(Key) template void select_by_rows(const SelectTask<Key>&, RowMethod);
THOPS_FOR_EACH_KEY_TYPE(THOPS_INSTANTIATE)

}  // namespace thops::cpu::THOPS_ISA
