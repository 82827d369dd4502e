#pragma once

#include "cuda/primitives/slices/team_tile.cuh"
#include "cuda/primitives/slices/thread_slice.cuh"

namespace thops::cuda {

// Finds keys by rank in a row in shared memory. Each round histograms the keys in a range, keeps
// the bin that holds the rank, and shrinks the range to the keys that bin really has. Fitting the
// bins to the data ends most searches in two rounds, however clustered or repetitive it is.
template <class Key>
class TeamSelector {
  using Wide = WideKey<Key>;
  using Offset = std::make_unsigned_t<Wide>;

 public:
  static constexpr int kLogBinsPerThread = 3;
  static constexpr int kBinsPerThread = 1 << kLogBinsPerThread;

  // `bins` is the team's, kBinsPerThread for each member.
  __device__ TeamSelector(const Team& team, const Key* row, int length, uint32_t* bins)
      : team_(team), row_(row), length_(length), bins_(bins) {
    Range mine{kMaxKey<Key>, kMinKey<Key>};
    for_each_key([&](Wide key) { mine = {lesser(mine.low, key), greater(mine.high, key)}; });
    whole_ = span_of(mine);
  }

  __device__ uint32_t count_largest_keys() const {
    if (!team_.any_neighbour(whole_.high == kMaxKey<Key>)) return 0;
    uint32_t count = 0;
    for_each_key([&](Wide key) { count += key == kMaxKey<Key>; });
    return team_.sum(count);
  }

  __device__ Key at_rank(uint32_t rank) const {
    Range range = whole_;
    uint32_t count = length_;
    while (true) {
      if (rank == 0) range.high = range.low;
      if (rank + 1 == count) range.low = range.high;
      const bool is_open = range.low != range.high;
      if (!team_.any_neighbour(is_open)) return static_cast<Key>(range.low);

      const Offset width = Offset(range.high) - Offset(range.low);
      const int shift = greater(bit_width(width) - team_.log_size - kLogBinsPerThread, 0);
      const Bin bin = find_bin(range.low, width, shift, rank, is_open);
      const Offset start = Offset(range.low) + (Offset{bin.number} << shift);
      const Offset bin_width = lesser((Offset{1} << shift) - 1, Offset(range.high) - start);
      Range mine{kMaxKey<Key>, kMinKey<Key>};
      for_each_key([&](Wide key) {
        if (Offset(key) - start <= bin_width)
          mine = {lesser(mine.low, key), greater(mine.high, key)};
      });
      mine = span_of(mine);
      if (is_open) {
        range = mine;
        rank = bin.rank;
        count = bin.count;
      }
    }
  }

  // The key at rank + 1, given the one at `rank`.
  __device__ Key after(Key key, uint32_t rank) const {
    uint32_t through = 0;
    Wide next = kMaxKey<Key>;
    for_each_key([&](Wide other) {
      through += other <= key;
      if (other > key) next = lesser(next, other);
    });
    through = team_.sum(through);
    next = team_.min(next);
    return through > rank + 1 ? key : static_cast<Key>(next);
  }

 private:
  struct Range {
    Wide low;
    Wide high;
  };

  // Rows in shared memory have fewer than 2^16 keys.
  struct Bin {
    uint32_t number;
    uint16_t rank;  // within the bin
    uint16_t count;
  };

  template <class Visit>
  __device__ __forceinline__ void for_each_key(Visit visit) const {
    for_each_of_row(team_, row_, length_, [&](Key key, int) { visit(key); });
  }

  __device__ Range span_of(Range mine) const { return {team_.min(mine.low), team_.max(mine.high)}; }

  __device__ Bin find_bin(Wide low, Offset width, int shift, uint32_t rank, bool is_open) const {
    auto* mine = reinterpret_cast<uint4*>(bins_) + 2 * team_.rank;
    mine[0] = mine[1] = {};
    team_.sync();
    if (is_open) {
      for_each_key([&](Wide key) {
        const Offset offset = Offset(key) - Offset(low);
        if (offset <= width) atomicAdd(bins_ + (offset >> shift), 1);
      });
    }
    team_.sync();

    const uint4 front = mine[0];
    const uint4 back = mine[1];
    const uint32_t counts[] = {front.x, front.y, front.z, front.w, back.x, back.y, back.z, back.w};
    uint32_t total = 0;
#pragma unroll
    for (const uint32_t count : counts) total += count;
    // Unsigned, so that a rank before this thread's bins is past them all.
    uint32_t remaining = rank - team_.sum_before(total);
    uint32_t number = 0;
    uint32_t rank_and_count = 0;
#pragma unroll
    for (int i = 0; i < kBinsPerThread; ++i) {
      if (remaining < counts[i]) {
        number = kBinsPerThread * team_.rank + i;
        rank_and_count = remaining << 16 | counts[i];
      }
      remaining -= counts[i];
    }
    // Only one member has anything but zeros.
    number = team_.max(number);
    rank_and_count = team_.max(rank_and_count);
    return {number, static_cast<uint16_t>(rank_and_count >> 16),
            static_cast<uint16_t>(rank_and_count)};
  }

  Team team_;
  const Key* row_;
  int length_;
  uint32_t* bins_;
  Range whole_;
};

}  // namespace thops::cuda
