#pragma once

#include "core/base/float_formats.h"
#include "cuda/primitives/shared_arena.cuh"
#include "cuda/scans/tile_shape.h"

// Finds the bases of a tile's runs. A tile that ends a unit publishes its total, and later tiles
// read those of the units before theirs, at most 15 of each level. No tile waits for another's
// bases, so the chain of waits is only as long as there are levels.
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

  __device__ __forceinline__ State await() const {
    Words words;
    for (uint64_t is_whole = 0; is_whole == 0;) {
      is_whole = 1;
#pragma unroll
      for (int i = 0; i < kWords; ++i) {
        const uint64_t slot = slots[i];
        words.at[i] = static_cast<uint32_t>(slot);
        is_whole &= slot >> 32;
      }
    }
    return bits_as<State>(words);
  }
};

template <class Rule>
class TileBases {
  using State = typename Rule::State;
  // A row of totals has their base after them, which also puts neighbouring rows in other banks.
  static constexpr int kRow = kScanRadix + 1;

 public:
  static int64_t shared_bytes(const ScanShape& shape) {
    return shared_bytes_for<State>(shape.threads()) + shared_bytes_for<State>(rows(shape) * kRow);
  }

  // `mailboxes` are the slice's. A thread that is not real only takes part in the barriers.
  __device__ TileBases(const ScanShape& shape, SharedArena& arena, int slice, int run, int64_t tile,
                       bool is_real, Mailbox<State>* mailboxes)
      : shape_(shape),
        run_totals_(arena.take<State>(blockDim.x)),
        totals_(arena.take<State>(0) + slice * (shape.levels - 1) * kRow),
        mailboxes_(mailboxes),
        first_run_(tile * shape.runs.value()),
        run_(run),
        is_real_(is_real) {}

  // Calls add(base) for each level, from the lowest. Includes barriers.
  template <class Add>
  __device__ __forceinline__ void for_each(State run_total, Add add) const {
    if (shape_.levels == 0) return;
    run_totals_[threadIdx.x] = run_total;
    __syncthreads();
    const int earlier = run_ % kScanRadix;
    State base = combined(run_totals_ + threadIdx.x - earlier, earlier);
    if (shape_.levels > 1) {
      if (is_real_ && earlier == kScanRadix - 1)
        put(1, first_run_ + run_, Rule::combine(base, run_total));
      gather_upper_levels();
    }
    if (!is_real_) return;
#pragma unroll 1
    for (int level = 1; level < shape_.levels; ++level) {
      const State upper = level > 1 ? row(level)[kScanRadix]
                                    : combined(row(1), unit_of(1, first_run_ + run_) % kScanRadix);
      if (!Rule::kIsAssociative) add(base);
      base = Rule::kIsAssociative ? Rule::combine(upper, base) : upper;
    }
    add(base);
  }

 private:
  static int64_t rows(const ScanShape& shape) {
    return int64_t{shape.slices.value()} * greater(shape.levels - 1, 0);
  }

  __device__ __forceinline__ static int64_t unit_of(int level, int64_t run) {
    return run >> kLogScanRadix * level;
  }

  __device__ __forceinline__ static State combined(const State* totals, int count) {
    State total = Rule::identity();
#pragma unroll 4
    for (int i = 0; i < count; ++i) total = Rule::combine(total, totals[i]);
    return total;
  }

  // The totals of the units that share a parent with the tile's.
  __device__ __forceinline__ State* row(int level) const {
    return totals_ + (level - 1) * kRow;
  }

  // For the unit of this level that `run` is in.
  __device__ __forceinline__ void put(int level, int64_t run, State total) const {
    const int64_t unit = unit_of(level, run);
    row(level)[unit % kScanRadix] = total;
    const int64_t box = shape_.level_starts[level] + unit;
    if (box < shape_.level_starts[level + 1]) mailboxes_[box].publish(total);
  }

  // Fills the rows of these levels with what earlier tiles publish, and ends in a barrier.
  __device__ __forceinline__ void fetch(int first_level, int end_level) const {
#pragma unroll 1
    for (int item = run_; is_real_ && item < (end_level - first_level) * kScanRadix;
         item += shape_.runs.value()) {
      const int level = first_level + item / kScanRadix;
      const int sibling = item % kScanRadix;
      const int64_t own = unit_of(level, first_run_);
      if (sibling < own % kScanRadix) {
        row(level)[sibling] =
            mailboxes_[shape_.level_starts[level] + own - own % kScanRadix + sibling].await();
      }
    }
    __syncthreads();
  }

  __device__ __forceinline__ void gather_upper_levels() const {
    const int64_t end_run = first_run_ + shape_.runs.value();
    // The units that this tile ends come first, as other tiles wait for those.
    int level = 1;
#pragma unroll 1
    for (;
         level + 1 < shape_.levels && unit_of(level + 1, end_run) != unit_of(level + 1, first_run_);
         ++level) {
      fetch(level, level + 1);
      if (is_real_ && run_ == 0) put(level + 1, first_run_, combined(row(level), kScanRadix));
    }
    fetch(level, shape_.levels);
    if (shape_.levels == 2) return;
    level = 2 + run_;
    if (is_real_ && level < shape_.levels)
      row(level)[kScanRadix] = combined(row(level), unit_of(level, first_run_) % kScanRadix);
    __syncthreads();
  }

  const ScanShape& shape_;
  State* run_totals_;
  State* totals_;
  Mailbox<State>* mailboxes_;
  int64_t first_run_;
  int run_;
  bool is_real_;
};

}  // namespace thops::cuda
