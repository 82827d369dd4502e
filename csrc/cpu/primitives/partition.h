#pragma once

#include "core/primitives/key_hash.h"
#include "core/primitives/sorting_network.h"
#include "cpu/primitives/compress.h"
#include "cpu/primitives/lane_masks.h"

// The step that quickselect and quicksort share, for keys of 32 and 64 bits.
namespace thops::cpu::THOPS_ISA {

// Arrays that are partitioned need this many elements of room past their end.
inline constexpr int kPartitionSlack = kLanes<int32_t>;

// For an array of `count` keys with its slack, such that another can follow it, aligned.
constexpr int64_t room_to_partition(int64_t count) {
  return round_up(count + kPartitionSlack, kPartitionSlack);
}

// Only keys that were arranged against choose_pivot take more rounds than this.
inline int most_partitions(int64_t count) {
  return 3 * static_cast<int>(std::bit_width(static_cast<uint64_t>(count)));
}

// Aims a little to the inner side of the wanted rank, so that the part kept is the smaller one. The
// samples are scattered by a hash, so no ordinary order of the input is a bad one.
template <class Wide>
Wide choose_pivot(const Wide* keys, int64_t count, int64_t rank) {
  constexpr int kSamples = 9;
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
  const auto split = [&](Vector<Wide> some, uint64_t valid) THOPS_INLINE_LAMBDA {
    low = append_lanes(low, some, lanes_less(some, pivots) & valid);
    high = append_lanes(high, some, lanes_less(pivots, some) & valid);
  };
  int64_t i = 0;
  for (; i + kBatch * kWidth <= count; i += kBatch * kWidth) {
    Vector<Wide> batch[kBatch];
    unroll<kBatch>([&](auto k) THOPS_INLINE_LAMBDA { batch[k] = load(keys + i + k * kWidth); });
    unroll<kBatch>([&](auto k) THOPS_INLINE_LAMBDA { split(batch[k], ~0ULL); });
  }
  for (; i < count; i += kWidth) split(load(keys + i), first_bits(count - i));
  return {low - keys, high - larger};
}

}  // namespace thops::cpu::THOPS_ISA
