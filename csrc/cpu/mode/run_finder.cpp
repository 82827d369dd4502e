#include "cpu/mode/run_finder.h"

#include "cpu/mode/repeat_filter.h"
#include "cpu/primitives/vector_sort.h"

namespace thops::cpu::THOPS_ISA {
namespace {

// So few keys are sorted sooner than another round would halve them.
template <class Wide>
constexpr int kMaxSorted = 16 * kLanes<Wide>;

template <class Wide>
struct RunFinder {
  std::optional<Wide> ignored;
  Tally<Wide>& best;

  void consider(Wide key, int64_t count) const {
    if (key != ignored) best = better_tally(best, {static_cast<uint32_t>(count), key});
  }

  // A run is long enough to matter where a key equals the one that far after it.
  void search_by_sorting(Wide* keys, int64_t count) const {
    constexpr int kWidth = kLanes<Wide>;
    store(keys + count, broadcast(kMaxKey<Wide>));
    sort_vectors(keys, ceil_div(count, kWidth));
    int64_t reach = best.count - (best.count > 0 && best.key > keys[0]);
    for (int64_t i = 0; i + reach < count;) {
      const uint64_t starts =
          lanes_equal(load(keys + i), load(keys + i + reach)) & first_bits(count - reach - i);
      if (starts == 0) {
        i += kWidth;
        continue;
      }
      const int64_t start = i + std::countr_zero(starts);
      for (i = start + reach + 1; i < count && keys[i] == keys[start];) ++i;
      consider(keys[start], i - start);
      reach = best.count;
    }
  }

  void search(int rounds, Wide* keys, Wide* spare, int64_t count) const {
    for (; count > 0 && count >= best.count; --rounds) {
      if (count <= kMaxSorted<Wide> || rounds == 0) return search_by_sorting(keys, count);
      const Wide pivot = choose_pivot(keys, count, count / 2);
      const Sides sides = partition(keys, spare, count, pivot);
      consider(pivot, count - sides.smaller - sides.larger);
      // `spare` has room for the smaller keys after the larger ones.
      search(rounds - 1, keys, spare + sides.larger, sides.smaller);
      std::swap(keys, spare);
      count = sides.larger;
    }
  }
};

}  // namespace

template <class Wide>
void find_longest_run(Wide* keys, Wide* spare, int64_t count, std::optional<Wide> ignored,
                      Tally<Wide>& best) {
  const RunFinder<Wide> finder{ignored, best};
  if (count > 2 * kMaxSorted<Wide>) {
    if (const RepeatFilter<Wide> filter(keys, spare, count); filter.mark()) {
      const auto [kept, smallest] = filter.drop_singles();
      finder.consider(smallest, 1);
      count = kept;
    }
  }
  finder.search(most_partitions(count), keys, spare, count);
}

template void find_longest_run(int32_t*, int32_t*, int64_t, std::optional<int32_t>,
                               Tally<int32_t>&);
template void find_longest_run(int64_t*, int64_t*, int64_t, std::optional<int64_t>,
                               Tally<int64_t>&);

}  // namespace thops::cpu::THOPS_ISA
