// Each thread owns a range of the totals, and goes through the results that could have their source
// there. It so adds in the order in which CollectPixel asks, at a cost that no window changes.
#include "cpu/filters/strategies.h"
#include "cpu/primitives/simd.h"
#include "cpu/runtime/host.h"

namespace thops::cpu::THOPS_ISA {
namespace {

template <class Work>
void scatter(const ScatterProblem& problem) {
  const int64_t pixels = problem.stencil.pixels();
  const int64_t reach = farthest_source(problem.stencil);
  const auto* const amounts = static_cast<const Work*>(problem.amounts);
  parallel_for(pixels, greater<int64_t>(reach, 16 << 10), [&](int64_t begin, int64_t end) {
    Work* const totals = static_cast<Work*>(problem.totals) + begin;
    const auto owned = static_cast<uint64_t>(end - begin);
    const int64_t first = greater<int64_t>(begin - reach, 0);
    const int64_t last = lesser(end + reach, pixels);
    // The totals are cleared just ahead of the results, so that they are still in cache.
    constexpr int64_t kRun = 4096;
    for (int64_t start = first, cleared = 0; start < last; start += kRun) {
      const int64_t count = lesser(last - start, kRun);
      const int64_t needed = lesser(start + count + reach, end) - begin;
      std::fill(totals + cleared, totals + needed, 0);
      cleared = needed;
      for_each_address(
          problem.sources + start, count, [=](int64_t i, int64_t distance) THOPS_INLINE_LAMBDA {
            const uint64_t target = static_cast<uint64_t>(start + i - begin) + distance;
            if (target < owned) totals[target] += amounts[start + i];
          });
    }
  });
}

}  // namespace

void scatter_by_ranges(const ScatterProblem& problem) {
  problem.works_in_double ? scatter<double>(problem) : scatter<float>(problem);
}

}  // namespace thops::cpu::THOPS_ISA
