#pragma once

#include <algorithm>
#include <atomic>
#include <vector>

#include "core/groups/problem.h"
#include "cpu/runtime/host.h"

namespace thops::cpu::THOPS_ISA {

inline constexpr int64_t kGroupedElementsPerThread = 1 << 15;

// Shares groups between threads. A *large* one is too much of the work for one of them, so it is
// left for the caller to cut up.
class GroupShares {
 public:
  GroupShares(const GroupedRows& rows, bool can_cut) : rows_(rows), largest_(rows.length) {
    const int64_t threads = available_threads();
    if (threads == 1 || !can_cut) return;
    largest_ = greater(rows.outers * rows.length / (16 * threads),
                       grain_for(rows.inners, 2 * kGroupedElementsPerThread));
    // Each has a row whose place is a multiple of that size, so only those are looked up.
    for (int64_t place = largest_; place < rows.length;) {
      const int64_t* const end =
          std::upper_bound(rows.offsets + 1, rows.offsets + rows.count, place);
      if (*end - end[-1] > largest_) {
        large_.push_back(end - 1 - rows.offsets);
        large_rows_.push_back(large_rows_.back() + *end - end[-1]);
      }
      place = round_up(*end, largest_);
    }
  }

  bool is_large(Extent group) const { return group.size > largest_; }
  int64_t large_rows() const { return large_rows_.back(); }

  // The pieces of all large groups, of which pieces_of(extent) says how many each has.
  class Pieces {
   public:
    template <class PiecesOf>
    Pieces(const GroupShares& shares, PiecesOf pieces_of) : groups_(shares.large_) {
      for (const int64_t group : groups_)
        starts_.push_back(starts_.back() + pieces_of(shares.rows_.extent_of(group)));
    }

    int64_t count() const { return starts_.back(); }
    int64_t group(int64_t large) const { return groups_[large]; }
    int64_t start(int64_t large) const { return starts_[large]; }

    // Threads take them in turn, as they are not equal work. Each makes a Worker from `argument`,
    // and calls body(worker, number of the large group, number of its piece).
    template <class Worker, class Argument, class Body>
    void for_each(const Argument& argument, const Body& body) const {
      if (count() == 0) return;
      std::atomic<int64_t> next = 0;
      parallel_for(lesser<int64_t>(count(), available_threads()), 1, [&](int64_t, int64_t) {
        Worker worker(argument);
        for (int64_t piece = next++; piece < count(); piece = next++) {
          const int64_t large = std::ranges::upper_bound(starts_, piece) - starts_.begin() - 1;
          body(worker, large, piece - starts_[large]);
        }
      });
    }

   private:
    const std::vector<int64_t>& groups_;
    std::vector<int64_t> starts_ = {0};
  };

  // Calls body(outer, first group, end group) in parallel, on runs that are about equal work.
  template <class Body>
  void for_each_run(const Body& body) const {
    const int64_t cost = cost_before(rows_.count);
    parallel_for(rows_.outers * cost, grain_for(rows_.inners, kGroupedElementsPerThread),
                 [&](int64_t begin, int64_t end) {
                   for (int64_t outer = begin / cost; outer * cost < end; ++outer)
                     body(outer, first_from(begin - outer * cost), first_from(end - outer * cost));
                 });
  }

 private:
  // A result takes about as long as two rows.
  int64_t cost_before(int64_t group) const {
    return rows_.offsets[group] + 2 * group -
           large_rows_[std::ranges::lower_bound(large_, group) - large_.begin()];
  }

  int64_t first_from(int64_t cost) const {
    int64_t low = 0;
    for (int64_t high = rows_.count; low < high;) {
      const int64_t middle = (low + high) / 2;
      if (cost_before(middle) < cost) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  }

  const GroupedRows& rows_;
  int64_t largest_;
  std::vector<int64_t> large_;
  std::vector<int64_t> large_rows_ = {0};  // in those before each
};

}  // namespace thops::cpu::THOPS_ISA
