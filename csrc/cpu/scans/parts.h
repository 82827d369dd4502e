#pragma once

#include <utility>

#include "core/scans/rules.h"
#include "cpu/runtime/host.h"

// Where slices are too few to keep the threads busy, they are cut into parts. A first pass finds
// the total of each, from which the second knows the bases that a part starts with.
namespace thops::cpu::THOPS_ISA {

inline constexpr int64_t kScannedPerThread = 1 << 15;

// The bases of a slice's next run, at every level.
template <class Rule>
struct Bases {
  using State = typename Rule::State;

  State at[kMaxScanLevels + 1];

  THOPS_INLINE Bases() {
    for (State& base : at) base = Rule::identity();
  }

  // Steps over the unit with this number among those of its level.
  THOPS_INLINE void pass(int level, int64_t number, State total) {
    for (; !Rule::kIsAssociative && number % kScanRadix == kScanRadix - 1; ++level) {
      total = Rule::combine(std::exchange(at[level], Rule::identity()), total);
      number /= kScanRadix;
    }
    State& base = at[Rule::kIsAssociative ? 0 : level];
    base = Rule::combine(base, total);
  }

  // After a whole unit of this level has been passed as if it were the first: returns its total,
  // and starts again.
  THOPS_INLINE State take_total(int level) {
    return std::exchange(at[Rule::kIsAssociative ? 0 : level], Rule::identity());
  }
};

// A part is a unit of some level, or else a whole slice.
struct Parts {
  int level = 0;
  int64_t length;
  int64_t count = 1;

  // `groups` are the sets of slices that a thread takes together.
  Parts(const SlicePlan& plan, int64_t groups, int lowest_level) : length(plan.length) {
    const int64_t threads = available_threads();
    const int64_t helpers = lesser(threads, plan.slices * plan.length / kScannedPerThread);
    // In groups' worth of time, with the first pass at two thirds of the second.
    if (5 * groups >= 3 * helpers * ceil_div(groups, threads)) return;
    const auto length_at = [](int of) { return int64_t{kScanRadix} << kLogScanRadix * of; };
    level = lowest_level;
    while (groups * (plan.length / length_at(level + 1)) >= 8 * threads) ++level;
    length = lesser(length_at(level), plan.length);
    count = ceil_div(plan.length, length);
  }

  // Tasks are the parts of the first group, then of the second, and so on. Calls visit(group,
  // first part, end of parts) on the pieces of a range of them.
  template <class Visit>
  void for_each_piece(int64_t begin, int64_t end, Visit visit) const {
    for (int64_t group = quotient(begin, count); group * count < end; ++group)
      visit(group, greater<int64_t>(begin - group * count, 0), lesser(end - group * count, count));
  }
};

}  // namespace thops::cpu::THOPS_ISA
