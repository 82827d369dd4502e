#pragma once

#include "cuda/filters/mask_plan.h"
#include "cuda/primitives/bits.cuh"
#include "cuda/primitives/warp_transpose.cuh"

// Finds the element of a given rank in each of a thread's windows, in a tile that has been sorted.
namespace thops::cuda {

inline constexpr int kMaskResults = kMaskRows * kMaskColumns;
inline constexpr int kNotSought = -(1 << 20);

template <int Threads>
class WindowMasks {
 public:
  // `indices` has the cell at each place, and `run` is this thread's among the grid's.
  __device__ __forceinline__ WindowMasks(const MaskPlan& plan, const uint16_t* indices,
                                         uint4* tables, uint32_t run)
      : plan_(plan), indices_(indices), tables_(tables) {
    first_[kX] = plan.column_runs.split(run);
    first_[kY] = plan.row_runs.split(run) * kMaskRows;
    first_[kZ] = run;
  }

  // Where in the tile a result lies. False if it has no such result.
  __device__ __forceinline__ bool locate(int result, int (&at)[kAxes]) const {
    at[kZ] = first_[kZ];
    at[kY] = first_[kY] + result / kMaskColumns;
    at[kX] = column(result % kMaskColumns);
    const bool is_in_grid =
        at[kZ] < plan_.grid[kZ] && at[kY] < plan_.grid[kY] && at[kX] < plan_.grid[kX];
    if (!plan_.is_signal) return is_in_grid;
    uint32_t windows = at[kY];
    const uint32_t rest = plan_.rows_per_window.split(windows) * plan_.fold.value() + at[kX];
    at[kY] = 0;
    at[kX] = windows * plan_.window.value() + rest;
    return is_in_grid && rest < plan_.window.value() && at[kX] < plan_.outputs[kX];
  }

  // Among a window's places from `begin` to `end`. A rank that is found becomes the complement of
  // its place, and another is lessened by the number of those places. All threads take part.
  __device__ __forceinline__ void search(int begin, int end, int (&ranks)[kMaskResults]) const {
    const int last = (end + kPlacesPerGroup - 1) / kPlacesPerGroup;
    for (int first = begin / kPlacesPerGroup; first < last; first += plan_.groups_per_round) {
      int most = ranks[0];
#pragma unroll
      for (const int rank : ranks) most = max(most, rank);
      if (!__syncthreads_or(most >= 0)) return;
      const int groups = min(plan_.groups_per_round, last - first);
#pragma unroll 1
      for (int group = threadIdx.x / kWarpSize; group < groups; group += Threads / kWarpSize)
        write_tables(first + group, begin, end, tables_ + group * entries());
      __syncthreads();
      if (most < 0) continue;
      if (plan_.is_signal) {
        count<true>(first, groups, ranks);
      } else {
        count<false>(first, groups, ranks);
      }
    }
  }

 private:
  __device__ __forceinline__ int entries() const {
    return plan_.table_starts[kAxes];
  }

  // A thread's columns lie apart, so that a warp's are neighbours.
  __device__ __forceinline__ int column(int which) const {
    return first_[kX] + which * plan_.column_runs.value();
  }

  // A lane has the entries that hold its place, and those are turned into the places of an entry.
  __device__ __forceinline__ void write_tables(int group, int begin, int end, uint4* table) const {
    const int lane = threadIdx.x % kWarpSize;
    int ends[kAxes][4];
#pragma unroll
    for (int word = 0; word < 4; ++word) {
      const int place = group * kPlacesPerGroup + word * kWarpSize + lane;
      uint32_t rest = indices_[place];
      if (plan_.is_signal) {
        uint32_t row = plan_.window.split(rest);
        ends[kX][word] = plan_.fold.split(row) + 1;
        ends[kY][word] = rest * plan_.rows_per_window.value() + row + 1;
      } else {
        ends[kX][word] = plan_.extents[kX].split(rest) + 1;
        ends[kY][word] = plan_.extents[kY].split(rest) + 1;
      }
      ends[kZ][word] = rest + 1;
      if (place < begin || place >= end) ends[kY][word] = 0;
    }
#pragma unroll
    for (int a = 0; a < kAxes; ++a) {
#pragma unroll 1
      for (int first = 0; first < plan_.table_starts[a + 1] - plan_.table_starts[a];
           first += kWarpSize) {
        uint32_t words[4];
#pragma unroll
        for (int word = 0; word < 4; ++word) {
          const int stop = ends[a][word] - first;
          words[word] = transposed_in_warp(lowest_bits(stop) & ~lowest_bits(stop - plan_.spans[a]));
        }
        table[plan_.table_starts[a] + first + lane] = {words[0], words[1], words[2], words[3]};
      }
    }
  }

  // A signal's window is the end of one row of the grid, whole rows, and the start of another.
  template <bool IsSignal>
  static __device__ __forceinline__ uint4 mask_of(uint4 row, uint4 column, uint4 third) {
    const auto word = [](uint32_t a, uint32_t b, uint32_t c) {
      return IsSignal ? choose_bits(b, a, c) : a & b & c;
    };
    return {word(row.x, column.x, third.x), word(row.y, column.y, third.y),
            word(row.z, column.z, third.z), word(row.w, column.w, third.w)};
  }

  __device__ __forceinline__ uint4 plane_entry(const uint4* table) const {
    return plan_.grid[kZ] == 1 ? uint4{~0U, ~0U, ~0U, ~0U} : table[first_[kZ]];
  }

  template <bool IsSignal>
  __device__ __forceinline__ void count(int first, int groups, int (&ranks)[kMaskResults]) const {
    const int rows = plan_.table_starts[kY] + first_[kY];
    const int columns = plan_.table_starts[kX];
    // A state has the rank that is left, and below it 255 less the groups that have been passed. It
    // only falls, so the last that is not negative is the least without a sign.
    uint32_t states[kMaskResults];
    uint32_t reached[kMaskResults];
#pragma unroll
    for (int i = 0; i < kMaskResults; ++i) reached[i] = states[i] = ranks[i] * 256 + 255;
    const uint4* table = tables_;
#pragma unroll 1
    for (int group = 0; group < groups; ++group, table += entries()) {
      uint4 across[kMaskColumns];
#pragma unroll
      for (int i = 0; i < kMaskColumns; ++i) across[i] = table[columns + column(i)];
      uint4 third = IsSignal ? table[rows] : plane_entry(table);
#pragma unroll
      for (int y = 0; y < kMaskRows; ++y) {
        const uint4 row = IsSignal ? third : table[rows + y];
        if (IsSignal) third = table[rows + y + 1];
#pragma unroll
        for (int x = 0; x < kMaskColumns; ++x) {
          // Population counts run at an eighth of the rate, so an adder turns three into two.
          const auto [a, b, c, d] = mask_of<IsSignal>(row, across[x], third);
          const int members = __popc(a ^ b ^ c) + 2 * __popc((a & b) | (c & (a | b))) + __popc(d);
          const int i = y * kMaskColumns + x;
          states[i] -= members * 256 + 1;
          reached[i] = min(reached[i], states[i]);
        }
      }
    }
#pragma unroll
    for (int i = 0; i < kMaskResults; ++i) {
      if (ranks[i] < 0) continue;
      const int passed = 255 - reached[i] % 256;
      ranks[i] = reached[i] / 256;
      if (passed == groups) continue;
      table = tables_ + passed * entries();
      const uint4* row = table + rows + i / kMaskColumns;
      const uint4 mask = mask_of<IsSignal>(*row, table[columns + column(i % kMaskColumns)],
                                           IsSignal ? row[1] : plane_entry(table));
      ranks[i] = ~((first + passed) * kPlacesPerGroup + bit_of_rank(mask, ranks[i]));
    }
  }

  static __device__ __forceinline__ int bit_of_rank(uint4 mask, int rank) {
    int bit = 0;
    const auto skips = [&](int members, int bits) {
      const bool does = rank >= members;
      if (does) rank -= members, bit += bits;
      return does;
    };
    if (skips(__popc(mask.x) + __popc(mask.y), 64)) mask.x = mask.z, mask.y = mask.w;
    uint32_t word = skips(__popc(mask.x), 32) ? mask.y : mask.x;
#pragma unroll
    for (int bits = 16; bits > 1; bits /= 2) {
      if (skips(__popc(word << (32 - bits)), bits)) word >>= bits;
    }
    return bit + (rank >= static_cast<int>(word & 1));
  }

  const MaskPlan& plan_;
  const uint16_t* indices_;
  uint4* tables_;
  int first_[kAxes];
};

}  // namespace thops::cuda
