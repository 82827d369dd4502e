#pragma once

#include <algorithm>
#include <span>

#include "core/primitives/select.h"
#include "cpu/runtime/host.h"

namespace thops::cpu::THOPS_ISA {

// The distinct ranks that a task's targets need in a slice, ascending.
template <class Key>
class WantedRanks {
 public:
  explicit WantedRanks(const SelectTask<Key>& task)
      : task_(task), ranks_(most()), targets_(task.targets()) {
    list(0);
  }

  int64_t most() const { return 2 * task_.targets(); }

  // For a slice in which so many elements have the largest key.
  std::span<const uint32_t> given(uint32_t largest) {
    if (task_.counts_nans() && largest != nans_) list(largest);
    return {ranks_.data(), count_};
  }

  // `found` has an entry for each of the ranks that were given last.
  void write(SliceOffsets at, const Found<Key>* found) const {
    for (int64_t number = 0; number < task_.targets(); ++number) {
      const auto [target, place] = targets_[number];
      task_.write(at, number, target, found[place], found[place + (target.weight > 0)]);
    }
  }

 private:
  struct PlacedTarget {
    Target target;
    int64_t place;  // of its rank in the list
  };

  __attribute__((noinline)) void list(uint32_t nans) {
    nans_ = nans;
    uint32_t* const ranks = ranks_.data();
    uint32_t* end = ranks;
    for (int64_t number = 0; number < task_.targets(); ++number) {
      const Target target = targets_[number].target = task_.target(number, nans);
      *end++ = target.rank;
      *end++ = target.next_rank();
    }
    if (!std::is_sorted(ranks, end)) std::sort(ranks, end);
    end = std::unique(ranks, end);
    count_ = end - ranks;
    for (int64_t number = 0; number < task_.targets(); ++number)
      targets_[number].place = std::lower_bound(ranks, end, targets_[number].target.rank) - ranks;
  }

  const SelectTask<Key>& task_;
  Buffer<uint32_t> ranks_;
  Buffer<PlacedTarget> targets_;
  size_t count_ = 0;
  uint32_t nans_ = 0;
};

}  // namespace thops::cpu::THOPS_ISA
