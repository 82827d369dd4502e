#pragma once

#include "cuda/filters/generated/sweep_rules.cuh"
#include "cuda/filters/generated/tile.cuh"

// A pass of a separable filter along the lines of a tile. A thread makes a *run* of consecutive
// results in registers, so it reads each cell once for all of them.
//
// A `Line` can `read<From>(first, cells)` the cells from `first + From` on, where `first` is the
// start of a run.
namespace thops::cuda {

enum class Weighing { None, All, SkippingZeros };

inline constexpr int kBlock = LongWindow::kBlock;

template <int Taps, Weighing Weighs, class Cell, int Run>
__device__ __forceinline__ void add_weighted(const Cell* cells, const Cell* weights,
                                             Cell (&sums)[Run]) {
  Cell held[Taps];
  read_aligned(weights, held);
#pragma unroll
  for (int tap = 0; tap < Taps; ++tap) {
    if (Weighs == Weighing::SkippingZeros && held[tap] == 0) continue;
#pragma unroll
    for (int i = 0; i < Run; ++i) sums[i] = fma(held[tap], cells[i + tap], sums[i]);
  }
}

template <class Rule, int Window, Weighing Weighs, class Cell, int Run>
__device__ __forceinline__ void short_run(const Cell (&cells)[Run + Window - 1],
                                          const Cell* weights, Cell (&results)[Run]) {
  if constexpr (Weighs != Weighing::None) {
#pragma unroll
    for (Cell& sum : results) sum = -0.0;
    add_weighted<Window, Weighs>(cells, weights, results);
  } else if constexpr (!Rule::kIsAssociative || Window == 1) {
#pragma unroll
    for (int i = 0; i < Run; ++i) {
      results[i] = cells[i];
#pragma unroll
      for (int tap = 1; tap < Window; ++tap) results[i] = Rule::combine(results[i], cells[i + tap]);
    }
  } else {
    // A window is the end of one segment and the start of the next (van Herk; Gil and Werman).
    constexpr int kSegment = Window - 1;
#pragma unroll
    for (int start = 0; start < Run; start += kSegment) {
      Cell head = cells[start + kSegment - 1];
#pragma unroll
      for (int i = start + kSegment - 1; i >= start; --i) {
        if (i < start + kSegment - 1) head = Rule::combine(cells[i], head);
        if (i < Run) results[i] = head;
      }
      Cell tail = cells[start + kSegment];
#pragma unroll
      for (int i = start; i < lesser(start + kSegment, Run); ++i) {
        if (i > start) tail = Rule::combine(tail, cells[i + kSegment]);
        results[i] = Rule::combine(results[i], tail);
      }
    }
  }
}

// A loop over blocks of taps keeps the code, and the time to compile it, the same for any window.
template <int Window, Weighing Weighs, class Line, class Cell>
__device__ __forceinline__ void long_weighted_run(const Line& line, int first, const Cell* weights,
                                                  Cell (&sums)[kBlock]) {
  Cell halves[2][kBlock];
  line.template read<0>(first, halves[0]);
#pragma unroll
  for (Cell& sum : sums) sum = -0.0;
  const auto add_block = [&](int tap, auto& next, auto add) {
    line.template read<kBlock>(first + tap, next);
    Cell cells[2 * kBlock];
#pragma unroll
    for (int i = 0; i < kBlock; ++i) cells[i] = halves[0][i];
#pragma unroll
    for (int i = 0; i < sizeof next / sizeof(Cell); ++i) halves[0][i] = cells[kBlock + i] = next[i];
    add(cells, weights + tap);
  };
  constexpr int kRest = (Window - 1) % kBlock + 1;
#pragma unroll 1
  for (int tap = 0; tap < Window - kRest; tap += kBlock)
    add_block(tap, halves[1],
              [&](auto* cells, auto* taps) { add_weighted<kBlock, Weighs>(cells, taps, sums); });
  if constexpr (kRest == 1) {
    add_weighted<1, Weighs>(halves[0], weights + Window - 1, sums);
  } else {
    Cell last[kRest - 1];
    add_block(Window - kRest, last,
              [&](auto* cells, auto* taps) { add_weighted<kRest, Weighs>(cells, taps, sums); });
  }
}

// A number for each line and block. With `IsSpaced`, threads can read runs of a single line
// without bank conflicts.
template <class Cell, bool IsSpaced>
struct BlockTable {
  Cell* memory;
  int lines;

  __device__ __forceinline__ Cell& operator[](int index) const {
    return memory[(IsSpaced ? index + (index >> 4) : index) * lines];
  }

  __device__ __forceinline__ BlockTable line(int number) const { return {memory + number, lines}; }

  template <int From, int Count>
  __device__ __forceinline__ void read(int first, Cell (&cells)[Count]) const {
    const Cell* run = &(*this)[first];
#pragma unroll
    for (int i = From; i < From + Count; ++i) cells[i - From] = run[(i + i / kBlock) * lines];
  }
};

// Stands for a Divisor of 1.
struct OneLine {
  static __device__ __forceinline__ uint32_t value() { return 1; }
  static __device__ __forceinline__ uint32_t split(uint32_t&) { return 0; }
};

// The order of core/filters/long_window.h, for any Rule. `scratch` has long_window_cells a line.
template <class Rule, int Window, int Threads>
class LongRuns {
 public:
  using Cell = typename Rule::Cell;

  // All threads take part, and it ends in a barrier.
  template <class Lines, class LineAt>
  __device__ __forceinline__ LongRuns(const Lines& lines, int groups, LineAt line_at, Cell* scratch)
      : table_{scratch, static_cast<int>(lines.value())} {
    for_each_block(lines, groups + kBlocks - 1, [&](int line, int index) {
      Cell block[kBlock];
      line_at(line).template read<kLead>(index * kBlock, block);
      Cell total = block[0];
#pragma unroll
      for (int i = 1; i < kBlock; ++i) total = Rule::combine(total, block[i]);
      table_.line(line)[index] = total;
    });
    if constexpr (kHasUpperLevel) {
      const auto totals = table_;
      const auto totals_at = [&](int line) { return totals.line(line); };
      const int upper_groups = (groups + kBlock - 1) / kBlock;
      table_.memory = &totals[upper_groups * kBlock + kBlocks];
      const LongRuns<Rule, kBlocks, Threads> upper(lines, upper_groups, totals_at,
                                                   &table_[upper_groups * kBlock]);
      for_each_block(lines, upper_groups, [&](int line, int group) {
        Cell cores[kBlock];
        upper.run(totals_at(line), line, group, cores);
#pragma unroll
        for (int i = 0; i < kBlock; ++i)
          (&table_.line(line)[group * kBlock])[i * table_.lines] = cores[i];
      });
    }
  }

  template <class Line>
  __device__ __forceinline__ void run(const Line& line, int number, int group,
                                      Cell (&results)[kBlock]) const {
    const auto entries = table_.line(number);
    Cell head = entries[group];
#pragma unroll
    for (int i = 1; i < (kHasUpperLevel ? 1 : kBlocks); ++i)
      head = Rule::combine(head, entries[group + i]);
    Cell lead[kLead];
    line.template read<0>(group * kBlock, lead);
#pragma unroll
    for (int i = kLead - 1; i >= 0; --i) {
      head = Rule::combine(lead[i], head);
      if (i < kBlock) results[i] = head;
    }
    Cell after[kBlock - 1];
    line.template read<Window>(group * kBlock, after);
    Cell tail = after[0];
#pragma unroll
    for (int i = 1; i < kBlock; ++i) {
      if (i > 1) tail = Rule::combine(tail, after[i - 1]);
      results[i] = Rule::combine(results[i], tail);
    }
  }

 private:
  static constexpr int kBlocks = LongWindow{Window}.core_blocks();
  static constexpr int kLead = LongWindow{Window}.lead();
  static constexpr bool kHasUpperLevel = LongWindow::is_long(kBlocks);

  template <class Lines, class Visit>
  static __device__ __forceinline__ void for_each_block(const Lines& lines, int count,
                                                        Visit visit) {
#pragma unroll 1
    for (uint32_t item = threadIdx.x; item < count * lines.value(); item += Threads) {
      uint32_t index = item;
      const int line = lines.split(index);
      visit(line, index);
    }
    __syncthreads();
  }

  BlockTable<Cell, kHasUpperLevel> table_;  // the cores, or else the totals
};

// Calls emit(line, first, results) for each of `runs` runs of every line that `is_needed(line,
// first)`. With `IsInPlace` that may overwrite the run's own cells, as no later run reads those.
template <class Rule, int Window, Weighing Weighs, int Run, int Threads, bool IsInPlace,
          class Lines, class LineAt, class Cell, class IsNeeded, class Emit>
__device__ __forceinline__ void sweep_lines(const Lines& lines, int runs, LineAt line_at,
                                            const Cell* weights, Cell* scratch, IsNeeded is_needed,
                                            Emit emit) {
  const auto for_each_run = [&](auto make) {
    const uint32_t items = runs * lines.value();
#pragma unroll 1
    for (uint32_t done = 0; done < items; done += Threads) {
      uint32_t run = done + threadIdx.x;
      const int line = lines.split(run);
      const bool is_active = run < runs && is_needed(line, run * Run);
      Cell results[Run];
      if (is_active) make(line, run, results);
      if (IsInPlace && Window > 1) __syncthreads();
      if (is_active) emit(line, run * Run, results);
    }
  };
  if constexpr (!LongWindow::is_long(Window)) {
    for_each_run([&](int line, int run, Cell(&results)[Run]) {
      Cell cells[Run + Window - 1];
      line_at(line).template read<0>(run * Run, cells);
      short_run<Rule, Window, Weighs>(cells, weights, results);
    });
  } else if constexpr (Weighs != Weighing::None) {
    for_each_run([&](int line, int run, Cell(&results)[Run]) {
      long_weighted_run<Window, Weighs>(line_at(line), run * Run, weights, results);
    });
  } else {
    const LongRuns<Rule, Window, Threads> shared(lines, runs, line_at, scratch);
    for_each_run([&](int line, int run, Cell(&results)[Run]) {
      shared.run(line_at(line), line, run, results);
    });
  }
}

// Copies an axis's weights to shared memory. No barrier follows.
template <class Cell, int Window, Weighing Weighs, int Threads>
__device__ __forceinline__ const Cell* stage_weights(const SweepArguments& arguments, int axis,
                                                     SharedArena& arena) {
  if (Weighs == Weighing::None) return nullptr;
  Cell* staged = arena.take<Cell>(Window);
  const auto* memory = static_cast<const Cell*>(arguments.weights[axis]);
  const auto* held =
      reinterpret_cast<const Cell*>(arguments.inline_weights + arguments.inline_starts[axis]);
#pragma unroll 1
  for (int tap = Threads - 1 - threadIdx.x; tap < Window; tap += Threads)
    staged[tap] = memory != nullptr ? memory[tap] : held[tap];
  return staged;
}

}  // namespace thops::cuda
