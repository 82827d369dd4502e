#pragma once

#include "cuda/scans/tile.cuh"

// Finds the bases of a tile's runs. A tile that ends a unit publishes its total, reads those of up
// to 15 units before, and so also has the next unit's base to publish. The tiles within that unit
// read only that, as thousands of them would queue for the same totals. A total waits for no base,
// so the chain of waits is only as long as there are levels.
namespace thops::cuda {

// A State in zeroed global memory. Each word has half of its bits to say that it has been written.
template <class State>
struct Mailbox {
  static constexpr int kWords = sizeof(State) / sizeof(uint32_t);
  struct Words {
    uint32_t at[kWords];
  };

  volatile uint64_t slots[kWords];

  __device__ __forceinline__ void publish(State state) {
    const auto words = bits_as<Words>(state);
#pragma unroll
    for (int i = 0; i < kWords; ++i) slots[i] = uint64_t{1} << 32 | words.at[i];
  }

  // Returns whether it has been written.
  __device__ __forceinline__ bool read(State& state) const {
    Words words;
    uint32_t is_whole = 1;
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      const uint64_t slot = slots[i];
      words.at[i] = static_cast<uint32_t>(slot);
      is_whole &= slot >> 32;
    }
    state = bits_as<State>(words);
    return is_whole != 0;
  }
};

// A sum needs only one word, as it can give up one of its NaNs.
template <>
struct Mailbox<double> {
  volatile uint64_t slot;

  __device__ __forceinline__ void publish(double sum) {
    slot = greater<uint64_t>(~bits_as<uint64_t>(sum), 1);
  }

  __device__ __forceinline__ bool read(double& sum) const {
    const uint64_t complement = slot;
    sum = bits_as<double>(~complement);
    return complement != 0;
  }
};

// Each unit of the tile has a place in shared memory, for its total and later for its base.
template <class Rule>
class TileBases {
  using State = typename Rule::State;

 public:
  __device__ TileBases(const ScanShape& shape, const ScanTile& tile, State* totals,
                       Mailbox<State>* mailboxes)
      : shape_(shape), tile_(tile), totals_(totals), mailboxes_(mailboxes) {}

  // The gaps put neighbouring parents in different banks.
  __device__ __forceinline__ State& at(uint32_t slice, int level, uint32_t unit) const {
    return totals_[slice * shape_.totals_pitch + shape_.total_starts[level] + unit +
                   unit / kScanRadix];
  }

  // From the totals of the runs to the bases of all levels. Starts and ends with a barrier.
  __device__ __forceinline__ void find() const {
    __syncthreads();
    int units = shape_.runs.value();
#pragma unroll 1
    for (int level = 0; level < shape_.whole_levels; ++level) {
      const int parents = (units + kScanRadix - 1) / kScanRadix;
#pragma unroll 1
      for (uint32_t item = threadIdx.x; item < parents * shape_.slices.value();
           item += blockDim.x) {
        uint32_t parent = item;
        const uint32_t slice = shape_.slices.split(parent);
        const State total =
            turn_into_bases(&at(slice, level, parent * kScanRadix),
                            lesser<int>(units - parent * kScanRadix, kScanRadix), Rule::identity());
        if (level + 1 < shape_.levels) pass_up(slice, level + 1, parent, total);
      }
      units = parents;
      __syncthreads();
    }
    if (shape_.tiles == 1) return;
    exchange(units);
    __syncthreads();
  }

 private:
  // Returns the base of what follows.
  __device__ __forceinline__ static State turn_into_bases(State* totals, int count, State base) {
#pragma unroll 4
    for (int i = 0; i < count; ++i) {
      const State total = totals[i];
      totals[i] = base;
      base = Rule::combine(base, total);
    }
    return base;
  }

  // The first unit of that level in the tile that is `ahead` of this one.
  __device__ __forceinline__ int64_t first_unit(int level, int ahead = 0) const {
    return int64_t{tile_.number + ahead} * shape_.runs.value() >> kLogScanRadix * level;
  }

  // For a unit's total.
  __device__ __forceinline__ Mailbox<State>* mailbox(uint32_t slice, int level,
                                                     int64_t unit) const {
    return mailboxes_ + (shape_.published_starts[level] + unit) * shape_.plan.slices +
           tile_.first_slice + slice;
  }

  // For the base of the unit after it.
  __device__ __forceinline__ Mailbox<State>* next_base(uint32_t slice, int level,
                                                       int64_t unit) const {
    return mailbox(slice, level,
                   unit + shape_.published_starts[shape_.levels] -
                       shape_.published_starts[shape_.whole_levels + 1]);
  }

  __device__ __forceinline__ bool has_successor() const {
    return tile_.number + 1 < shape_.tiles;
  }

  __device__ __forceinline__ void pass_up(uint32_t slice, int level, uint32_t unit,
                                          State total) const {
    at(slice, level, unit) = total;
    if (level >= shape_.whole_levels && has_successor() && slice < tile_.slices)
      mailbox(slice, level, first_unit(level) + unit)->publish(total);
  }

  // Of the earlier tiles' units that share a parent with this tile's.
  __device__ __forceinline__ State await_siblings(uint32_t slice, int level) const {
    constexpr int kInFlight = sizeof(Mailbox<State>) == 8 ? 8 : 4;
    const int64_t own = first_unit(level);
    const Mailbox<State>* next = mailbox(slice, level, own - own % kScanRadix);
    State total = Rule::identity();
#pragma unroll 1
    for (int left = own % kScanRadix; left > 0;) {
      State states[kInFlight];
      bool have_come = true;
#pragma unroll
      for (int i = 0; i < kInFlight; ++i)
        have_come &= next[lesser(i, left - 1) * shape_.plan.slices].read(states[i]);
      if (!have_come) continue;
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        if (i < left) total = Rule::combine(total, states[i]);
      }
      left -= kInFlight;
      next += kInFlight * shape_.plan.slices;
    }
    return total;
  }

  __device__ __forceinline__ State await_base(uint32_t slice, int level) const {
    const int64_t unit = first_unit(level);
    State base = Rule::identity();
    while (unit % kScanRadix != 0 && !next_base(slice, level, unit - 1)->read(base))
      __nanosleep(100);
    return base;
  }

  // One thread of each slice climbs through the units that the tile ends, as each needs the total
  // of the last. The levels above those have a thread each. The lowest level has `units`.
  __device__ __forceinline__ void exchange(int units) const {
    int top = shape_.whole_levels;
    while (top + 1 < shape_.levels && first_unit(top + 1, 1) != first_unit(top + 1)) ++top;
    // Threads of one warp would wait one after the other.
    const uint32_t per_level = round_up(tile_.slices, kWarpSize);
#pragma unroll 1
    for (uint32_t item = threadIdx.x; item < (shape_.levels - top) * per_level;
         item += blockDim.x) {
      const uint32_t above = item / per_level;
      const uint32_t slice = item - above * per_level;
      if (slice >= tile_.slices) continue;
      if (above > 0) {
        at(slice, top + above, 0) = await_base(slice, top + above);
        continue;
      }
#pragma unroll 1
      for (int level = shape_.whole_levels; level <= top; ++level) {
        const bool is_lowest = level == shape_.whole_levels;
        const State total = turn_into_bases(&at(slice, level, 0), is_lowest ? units : 1,
                                            await_siblings(slice, level));
        if (level < top) {
          pass_up(slice, level + 1, 0, total);
        } else if (!is_lowest && has_successor()) {
          next_base(slice, level, first_unit(level))->publish(total);
        }
      }
    }
  }

  const ScanShape& shape_;
  const ScanTile& tile_;
  State* totals_;
  Mailbox<State>* mailboxes_;
};

}  // namespace thops::cuda
