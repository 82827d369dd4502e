#pragma once

#include "cuda/primitives/sort/by_merging.cuh"
#include "cuda/primitives/sort/placed_key.h"
#include "cuda/runtime/context.h"

// Sorts a block's keys of 4 or 8 bytes, in a time that hardly depends on their width. The range of
// the keys is cut into *spans*, and each span into as many *bins* as it has keys. One counting sort
// then leaves about one key in each bin, and each finds its rank among the few beside it. Where the
// keys crowd into few bins after all, the block merges them instead.
namespace thops::cuda {

template <class Key>
class Spread {
  using Item = PlacedKey<Key>;
  using Distance = std::make_unsigned_t<Key>;
  static constexpr int kLogSpans = 8;
  static constexpr int kSpans = 1 << kLogSpans;
  static constexpr int kBinsPerPack = 8;
  // For each key, with those that came to its bin before it. A merge costs as much.
  static constexpr uint32_t kMostComparisons = 12;

  // Keys are counted with the first meaning of its fields, and put into bins with the second.
  struct alignas(16) Span {
    uint32_t lowest;  // digest
    uint32_t highest_or_shift;
    uint32_t count_or_scale;
    uint32_t first_bin;
  };

 public:
  // They fill a thread's registers. An odd number avoids bank conflicts in a merge.
  static constexpr int kOwn = sizeof(Key) == 8 ? 11 : 17;

  static int64_t shared_bytes(int64_t capacity) {
    return shared_bytes_for<Span>(kSpans) + shared_bytes_for<Item>(capacity) +
           2 * shared_bytes_for<uint16_t>(capacity + kBinsPerPack);
  }

  static int64_t largest_capacity(const Context& context) {
    constexpr int64_t kBytesEach = sizeof(Item) + 2 * sizeof(uint16_t);
    return lesser<int64_t>(
        (dynamic_shared_limit(context) - shared_bytes(kBinsPerPack)) / kBytesEach,
        kOwn * kMaxBlockThreads);
  }

  // The block has a thread for each kOwn of the capacity, or more.
  __device__ Spread(int capacity, int count) : count_(count) {
    SharedArena arena;
    spans_ = arena.take<Span>(kSpans);
    items_ = arena.take<Item>(capacity);
    bins_ = arena.take<uint16_t>(capacity + kBinsPerPack);
    starts_ = arena.take<uint16_t>(0);
  }

  // The source has the `bits_at(index)` of each element, their `key_of(bits)`, and their distinct
  // `position_at(index)`, from `first_position` to `last_position`. Calls put(rank, item) for each,
  // after it has read them all.
  template <class Source, class Put>
  __device__ __forceinline__ void sort(const Source& source, Put put) const {
    Key keys[kOwn];
    uint32_t marks[kOwn];  // a key's digest, and then its turn in its bin above that bin
    for_each_own([&](int i, int index, bool) { keys[i] = source.bits_at(index); });
    clear();
    for_each_own([&](int i, int, bool) { keys[i] = source.key_of(keys[i]); });
    bool is_cut = false;
    const int span_shift = digest(keys, marks, is_cut);
    for_each_own([&](int i, int, bool is_real) {
      Span& span = spans_[marks[i] >> span_shift];
      const uint2 ends = *reinterpret_cast<const uint2*>(&span);
      if (is_real) atomicAdd(&span.count_or_scale, 1U);
      if (marks[i] < ends.x) atomicMin(&span.lowest, marks[i]);
      if (marks[i] > ends.y) atomicMax(&span.highest_or_shift, marks[i]);
    });
    // Equal keys are spread by their positions, which follow a whole digest as its lower bits.
    const uint32_t position_scale =
        __syncthreads_or(is_cut)
            ? 0
            : UINT32_MAX / greater(source.last_position - source.first_position, 1U);
    allot_bins();
    uint32_t comparisons = 0;
    for_each_own([&](int i, int index, bool is_real) {
      const Span span = spans_[marks[i] >> span_shift];
      const uint32_t fraction =
          __funnelshift_lc((source.position_at(index) - source.first_position) * position_scale,
                           marks[i] - span.lowest, span.highest_or_shift);
      const uint32_t bin = span.first_bin + __umulhi(fraction, span.count_or_scale);
      const uint32_t half = bin % 2 * 16;
      const uint32_t pair =
          is_real ? atomicAdd(reinterpret_cast<uint32_t*>(starts_) + bin / 2, 1U << half) : 0;
      marks[i] = pair >> half << 16 | bin;
      comparisons += marks[i] >> 16;
    });
    const bool is_crowded = add_up_bins(comparisons) > kMostComparisons * count_;
    for_each_own([&](int i, int index, bool is_real) {
      const Item item(keys[i], source.position_at(index));
      const uint32_t place = starts_[marks[i] & 0xffff] + (marks[i] >> 16);
      if (is_real) items_[place] = item, bins_[place] = static_cast<uint16_t>(marks[i]);
    });
    __syncthreads();
    if (is_crowded) merge_in_place<kOwn>(items_, count_);
#pragma unroll 1
    for (int place = threadIdx.x; place < count_; place += blockDim.x) {
      const Item item = items_[place];
      put(is_crowded ? place : rank_of(item, bins_[place]), item);
    }
  }

 private:
  // Calls body(i, index, is_real) for the thread's keys. Those that are not real repeat the last,
  // so that a few at a time can go without a branch between them.
  template <class Body>
  __device__ __forceinline__ void for_each_own(Body body) const {
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
      const int index = threadIdx.x + i * blockDim.x;
      if (i > 0 && i % 3 == 0 && index >= count_) break;
      body(i, lesser(index, count_ - 1), index < count_);
    }
  }

  __device__ __forceinline__ static uint32_t& all_comparisons() {
    __shared__ uint32_t count;
    return count;
  }

  __device__ __forceinline__ void clear() const {
#pragma unroll 1
    for (int span = threadIdx.x; span < kSpans; span += blockDim.x)
      spans_[span] = {UINT32_MAX, 0, 0, 0};
#pragma unroll 1
    for (int pack = threadIdx.x; pack * kBinsPerPack <= count_; pack += blockDim.x)
      reinterpret_cast<uint4*>(starts_)[pack] = {};
    if (threadIdx.x == 0) all_comparisons() = 0;
    __syncthreads();
  }

  // A digest is the leading 32 bits of a key's distance from the lowest. Returns the shift that
  // makes it the number of a span.
  __device__ __forceinline__ int digest(const Key (&keys)[kOwn], uint32_t (&digests)[kOwn],
                                        bool& is_cut) const {
    const Team block = Team::whole_block();
    const auto magnitude_of = [](Key key) { return key < 0 ? ~key : key; };
    Key low = kMaxKey<Key>;
    Key high = kMinKey<Key>;
    uint32_t nearest = INT32_MAX;  // to zero, in the upper word
    for_each_own([&](int i, int, bool) {
      low = lesser(low, keys[i]), high = greater(high, keys[i]);
      const uint64_t magnitude = magnitude_of(keys[i]);
      if (magnitude != 0) nearest = lesser(nearest, static_cast<uint32_t>(magnitude >> 32));
    });
    // Doubles leave a thousand exponents unused on each side of zero, which would get the spans.
    Key gap = 0;
    if constexpr (sizeof(Key) == 8) gap = Key{greater(block.min(nearest), 1U) - 1} << 32;
    const auto closed_up = [&](Key key) {
      return static_cast<Distance>(key > 0 ? key - gap : (key < -1 ? key + gap : key));
    };
    const Distance origin = closed_up(block.min(low));
    const int width = bit_width(closed_up(block.max(high)) - origin);
    const int cut = sizeof(Key) == 8 ? greater(width - 32, 0) : 0;
    Distance all_bits = 0;
    for_each_own([&](int i, int, bool) {
      const Distance distance = closed_up(keys[i]) - origin;
      digests[i] = static_cast<uint32_t>(distance >> cut);
      all_bits |= distance;
    });
    is_cut = all_bits >> cut << cut != all_bits;
    return greater(width - cut - kLogSpans, 0);
  }

  // Ends with a barrier.
  __device__ __forceinline__ void allot_bins() const {
    const int each = (kSpans + blockDim.x - 1) / blockDim.x;
    const int first = threadIdx.x * each;
    const int end = lesser(first + each, kSpans);
    uint32_t own = 0;
#pragma unroll 1
    for (int i = first; i < end; ++i) own += spans_[i].count_or_scale;
    uint32_t bin = Team::whole_block().sum_before(own);
#pragma unroll 1
    for (int i = first; i < end; ++i) {
      const auto [lowest, highest, count, unused] = spans_[i];
      const uint32_t shift = __clz(highest - lowest);
      const uint32_t last_fraction = __funnelshift_lc(UINT32_MAX, highest - lowest, shift);
      // A little less than the quotient, so that no rounding sends a key to the next span's bins.
      const auto scale = static_cast<uint32_t>(
          __fdividef(static_cast<float>(count) * 0x1.fffep31F, static_cast<float>(last_fraction)));
      spans_[i] = {lowest, shift, greater(scale, count), bin};
      bin += count;
    }
    __syncthreads();
  }

  // From the bins' sizes to their starts. Returns the block's comparisons, after a barrier.
  __device__ __forceinline__ uint32_t add_up_bins(uint32_t comparisons) const {
    constexpr uint32_t kBothHalves = 0x10001;
    const Team warp(ceil_log2(kWarpSize));
    comparisons = warp.sum(comparisons);
    if (warp.rank == 0) atomicAdd(&all_comparisons(), comparisons);
    __syncthreads();
    auto* const packs = reinterpret_cast<uint4*>(starts_);
    const int all_packs = count_ / kBinsPerPack + 1;
    const int each = (all_packs + blockDim.x - 1) / blockDim.x;
    const int first = threadIdx.x * each;
    const int end = lesser(first + each, all_packs);
    uint32_t sums = 0;
#pragma unroll 1
    for (int i = first; i < end; ++i) sums += packs[i].x + packs[i].y + packs[i].z + packs[i].w;
    uint32_t start = Team::whole_block().sum_before(sums * kBothHalves >> 16);
    const auto starts_of = [&](uint32_t sizes) {
      const uint32_t both = start * kBothHalves + (sizes << 16);
      start += sizes * kBothHalves >> 16;
      return both;
    };
#pragma unroll 1
    for (int i = first; i < end; ++i) {
      const uint4 sizes = packs[i];
      packs[i] = {starts_of(sizes.x), starts_of(sizes.y), starts_of(sizes.z), starts_of(sizes.w)};
    }
    __syncthreads();
    return all_comparisons();
  }

  __device__ __forceinline__ uint32_t rank_of(Item item, uint32_t bin) const {
    uint32_t rank = starts_[bin];
    const Item* const end = items_ + starts_[bin + 1];
#pragma unroll 1
    for (const Item* other = items_ + rank; other < end; other += 2) {
      // What follows the last item is in shared memory too.
      const Item pair[] = {other[0], other[1]};
      rank += (pair[0] < item) + (other + 1 < end && pair[1] < item);
    }
    return rank;
  }

  Span* spans_;
  Item* items_;
  uint16_t* bins_;    // of the items
  uint16_t* starts_;  // of the bins, and first their sizes
  int count_;
};

}  // namespace thops::cuda
