// A counting sort, in which each thread has a part of the positions and counters of its own.
#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "cpu/groups/shares.h"
#include "cpu/groups/strategies.h"
#include "cpu/primitives/simd.h"

namespace thops::cpu::THOPS_ISA {
namespace {

// Counters for more groups than this miss the cache, and so do the places that they point to.
constexpr int64_t kMostCachedGroups = 1 << 12;

template <class Index>
class CountingSort {
 public:
  explicit CountingSort(const GroupingProblem& problem)
      : problem_(problem),
        index_(static_cast<const Index*>(problem.index)),
        // All counters take at most 16 bytes for each position.
        parts_(std::clamp<int64_t>(lesser(problem.length / kGroupedElementsPerThread,
                                          4 * problem.length / greater<int64_t>(problem.count, 1)),
                                   1, available_threads())),
        pitch_(round_up(problem.count, kCacheLineBytes / sizeof(uint32_t))),
        counters_(parts_ * pitch_) {}

  void run() const {
    std::vector<int64_t> strays(parts_, problem_.length);
    parallel_parts(problem_.length, parts_, [&](int64_t part, int64_t begin, int64_t end) {
      strays[part] = count(counters_.data() + part * pitch_, begin, end);
    });
    if (const int64_t stray = std::ranges::min(strays); stray < problem_.length) {
      *problem_.stray = stray;
      return;
    }
    find_starts();
    parallel_parts(problem_.length, parts_, [&](int64_t part, int64_t begin, int64_t end) {
      place(counters_.data() + part * pitch_, begin, end);
    });
  }

 private:
  // Returns the first stray's position, or the length.
  int64_t count(uint32_t* counters, int64_t begin, int64_t end) const {
    constexpr int64_t kBatch = 2048;
    std::fill_n(counters, problem_.count, 0);
    const auto groups = static_cast<uint64_t>(problem_.count);
    const auto is_stray = [=](int64_t group) { return static_cast<uint64_t>(group) >= groups; };
    for (; begin < end; begin += kBatch) {
      const Index* const batch = index_ + begin;
      const int64_t size = lesser(end - begin, kBatch);
      Index low = 0;
      Index high = 0;
      for (int64_t i = 0; i < size; ++i)
        low = lesser(low, batch[i]), high = greater(high, batch[i]);
      if (is_stray(low) || is_stray(high))
        return std::find_if(batch, batch + size, is_stray) - index_;
      for_each_address(batch, size,
                       [=](int64_t, Index group) THOPS_INLINE_LAMBDA { ++counters[group]; });
    }
    return problem_.length;
  }

  void find_starts() const {
    int64_t* const offsets = problem_.offsets;
    const int64_t grain = grain_for(parts_, kGroupedElementsPerThread);
    parallel_for(problem_.count, grain, [&](int64_t begin, int64_t end) {
      std::fill(offsets + begin + 1, offsets + end + 1, 0);
      for (int64_t part = 0; part < parts_; ++part) {
        uint32_t* const counters = counters_.data() + part * pitch_;
        for (int64_t group = begin; group < end; ++group)
          offsets[group + 1] += std::exchange(counters[group], offsets[group + 1]);
      }
    });
    offsets[0] = 0;
    std::partial_sum(offsets, offsets + problem_.count + 1, offsets);
  }

  void place(uint32_t* next, int64_t begin, int64_t end) const {
    const GroupingProblem problem = problem_;
    for (int64_t group = 0; group < problem.count; ++group) next[group] += problem.offsets[group];
    if (problem.count > kMostCachedGroups) {
      constexpr int kAhead = 16;
      for (; begin + 2 * kAhead < end; ++begin) {
        __builtin_prefetch(next + index_[begin + 2 * kAhead], 1);
        __builtin_prefetch(
            address_past(problem.sorted, int64_t{next[index_[begin + kAhead]]} * problem.width), 1);
        problem.put(next[index_[begin]]++, problem.payload_at(begin));
      }
    }
    for_each_address(index_ + begin, end - begin, [&](int64_t i, Index group) THOPS_INLINE_LAMBDA {
      const uint32_t place = next[group]++;
      prefetch(problem.sorted, int64_t{place} * problem.width + kCacheLineBytes);
      problem.put(place, problem.payload_at(begin + i));
    });
  }

  const GroupingProblem& problem_;
  const Index* index_;
  int64_t parts_;
  int64_t pitch_;
  Buffer<uint32_t> counters_;  // by part and group
};

}  // namespace

void sort_by_counting(const GroupingProblem& problem) {
  problem.has_wide_index ? CountingSort<int64_t>(problem).run()
                         : CountingSort<int32_t>(problem).run();
}

}  // namespace thops::cpu::THOPS_ISA
