#include "cpu/selection/quickselect.h"

#include <algorithm>
#include <bit>

#include "core/primitives/key_hash.h"
#include "core/primitives/sorting_network.h"

namespace thops::cpu::THOPS_ISA {
namespace {

constexpr int kSamples = 9;

// Aims a little to the inner side of the wanted rank, so that the part kept is the smaller one. The
// samples are scattered by a hash, so no ordinary order of the input is a bad one.
template <class Wide>
Wide choose_pivot(const Wide* keys, int64_t count, int64_t rank) {
  Wide samples[kSamples];
  uint32_t hash = hash_key(static_cast<int32_t>(count), static_cast<uint32_t>(rank));
  unroll<kSamples>([&](auto i) THOPS_INLINE_LAMBDA {
    samples[i] = keys[scale_hash(hash, static_cast<uint32_t>(count))];
    hash = next_probe(hash);
  });
  sort_registers(samples);
  return samples[1 +
                 static_cast<int>(static_cast<float>(rank) / static_cast<float>(count) * 6.99F)];
}

struct Sides {
  int64_t smaller;
  int64_t larger;
};

// Packs the keys below the pivot at the start of `keys`, and those above at the start of `larger`.
// Copies of the pivot are dropped, so repeated values make the search shorter.
template <class Wide>
Sides partition(Wide* keys, Wide* larger, int64_t count, Wide pivot) {
  constexpr int kWidth = kLanes<Wide>;
  constexpr int kBatch = 4;  // loads that do not wait for the addresses of the stores between them
  const Vector<Wide> pivots = broadcast(pivot);
  Wide* low = keys;
  Wide* high = larger;
  const auto split = [&](Vector<Wide> some, uint32_t valid) THOPS_INLINE_LAMBDA {
    low = append_lanes(low, some, lanes_less<Wide>(some, pivots) & valid);
    high = append_lanes(high, some, lanes_less<Wide>(pivots, some) & valid);
  };
  int64_t i = 0;
  for (; i + kBatch * kWidth <= count; i += kBatch * kWidth) {
    Vector<Wide> batch[kBatch];
    unroll<kBatch>([&](auto k) THOPS_INLINE_LAMBDA { batch[k] = load(keys + i + k * kWidth); });
    unroll<kBatch>([&](auto k) THOPS_INLINE_LAMBDA { split(batch[k], ~0U); });
  }
  for (; i < count; i += kWidth) split(load(keys + i), first_lanes<Wide>(count - i));
  return {low - keys, high - larger};
}

template <class Wide>
void select_within(int rounds, Wide* keys, Wide* spare, int64_t count,
                   std::span<const uint32_t> ranks, int64_t first_rank, Wide* found) {
  while (!ranks.empty()) {
    if (rounds-- == 0) {
      std::sort(keys, keys + count);
      for (const uint32_t rank : ranks) *found++ = keys[rank - first_rank];
      return;
    }
    if (count <= kSamples) {
      Wide sorted[kSamples];
      unroll<kSamples>(
          [&](auto i) THOPS_INLINE_LAMBDA { sorted[i] = i < count ? keys[i()] : kMaxKey<Wide>; });
      sort_registers(sorted);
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
  // Only keys that were arranged against the samples take more rounds, and those are sorted.
  const int rounds = 3 * static_cast<int>(std::bit_width(static_cast<uint64_t>(count)));
  select_within(rounds, keys, spare, count, ranks, first_rank, found);
}

template void quickselect(int32_t*, int32_t*, int64_t, std::span<const uint32_t>, int64_t,
                          int32_t*);
template void quickselect(int64_t*, int64_t*, int64_t, std::span<const uint32_t>, int64_t,
                          int64_t*);

}  // namespace thops::cpu::THOPS_ISA
