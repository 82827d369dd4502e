#include "cpu/primitives/quickselect.h"

#include <algorithm>

#include "core/primitives/ordered_key.h"
#include "cpu/primitives/vector_sort.h"

namespace thops::cpu::THOPS_ISA {
namespace {

// So few keys are sorted sooner than another round would halve them.
template <class Wide>
constexpr int kMaxSorted = 4 * kLanes<Wide>;

template <class Wide>
void select_within(int rounds, Wide* keys, Wide* spare, int64_t count,
                   std::span<const uint32_t> ranks, int64_t first_rank, Wide* found) {
  while (!ranks.empty()) {
    if (rounds-- == 0) {
      std::sort(keys, keys + count);
      for (const uint32_t rank : ranks) *found++ = keys[rank - first_rank];
      return;
    }
    if (count <= kMaxSorted<Wide>) {
      alignas(64) Wide sorted[kMaxSorted<Wide>];
      const Vector<Wide> largest = broadcast(kMaxKey<Wide>);
      for (int64_t i = 0; i < count; i += kLanes<Wide>)
        store(sorted + i, lane_numbers<Wide>() < Wide(count - i) ? load(keys + i) : largest);
      sort_vectors(sorted, ceil_div(count, kLanes<Wide>));
      for (const uint32_t rank : ranks) *found++ = sorted[rank - first_rank];
      return;
    }
    const Wide pivot = choose_pivot(keys, count, ranks[ranks.size() / 2] - first_rank);
    const Sides sides = partition(keys, spare, count, pivot);
    const int64_t first_larger = first_rank + count - sides.larger;
    size_t below = 0;
    while (below < ranks.size() && ranks[below] < first_rank + sides.smaller) ++below;
    size_t through = below;
    while (through < ranks.size() && ranks[through] < first_larger) found[through++] = pivot;

    if (through == ranks.size()) {
      ranks = ranks.first(below);
      count = sides.smaller;
      continue;
    }
    if (below > 0) {
      // `spare` has room for the smaller keys after the larger ones.
      select_within(rounds, keys, spare + sides.larger, sides.smaller, ranks.first(below),
                    first_rank, found);
    }
    std::swap(keys, spare);
    ranks = ranks.subspan(through);
    found += through;
    first_rank = first_larger;
    count = sides.larger;
  }
}

}  // namespace

template <class Wide>
void quickselect(Wide* keys, Wide* spare, int64_t count, std::span<const uint32_t> ranks,
                 int64_t first_rank, Wide* found) {
  select_within(most_partitions(count), keys, spare, count, ranks, first_rank, found);
}

template void quickselect(int32_t*, int32_t*, int64_t, std::span<const uint32_t>, int64_t,
                          int32_t*);
template void quickselect(int64_t*, int64_t*, int64_t, std::span<const uint32_t>, int64_t,
                          int64_t*);

}  // namespace thops::cpu::THOPS_ISA
