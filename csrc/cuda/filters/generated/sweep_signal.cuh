#pragma once

#include "cuda/filters/generated/runs.cuh"
#include "cuda/filters/generated/signal.cuh"

// A window along long rows alone. The tile is one piece of a row, so a long halo is read once.
namespace thops::cuda {

// The 16-byte packs of each run change places, by the run's number. Threads then meet no bank
// conflicts, whether they take neighbouring cells or neighbouring runs.
template <class Cell>
struct ShuffledLine {
  static constexpr int kPerPack = 16 / sizeof(Cell);

  Cell* start;

  static __device__ __forceinline__ int shuffle_of(int index) {
    return sizeof(Cell) == 4 ? index >> 3 & 12 : index >> 3 & 14;
  }

  // `first` is a thread's place in a span, and `step` a constant multiple of a warp.
  __device__ __forceinline__ Cell& at(int first, int step) const {
    return (start + (first ^ shuffle_of(first) ^ shuffle_of(step)))[step];
  }

  // The pack that holds the cell at a constant distance from the start of a run.
  __device__ __forceinline__ Cell* pack_at(int first, int distance) const {
    const int block = first + distance / kBlock * kBlock;
    return start + ((block | shuffle_of(block)) ^ distance % kBlock / kPerPack * kPerPack);
  }

  template <int From, int Count>
  __device__ __forceinline__ void read(int first, Cell (&cells)[Count]) const {
#pragma unroll
    for (int at = From / kPerPack * kPerPack; at < From + Count; at += kPerPack) {
      Cell pack[kPerPack];
      read_aligned(pack_at(first, at), pack);
#pragma unroll
      for (int i = 0; i < kPerPack; ++i) {
        if (at + i >= From && at + i < From + Count) cells[at + i - From] = pack[i];
      }
    }
  }
};

template <class Shape>
__device__ __forceinline__ void sweep_signal(const SweepArguments& arguments) {
  using Rule = typename Shape::Rule;
  using Cell = typename Rule::Cell;
  using Line = ShuffledLine<Cell>;
  SharedArena arena;
  const Cell* weights =
      stage_weights<Cell, Shape::kWindowY, Shape::kWeighsY, Shape::kThreads>(arguments, 1, arena);
  const Line line{arena.take<Cell>(arguments.stacked_rows.value())};
  const Signal<Shape, Rule> signal(arguments.bricks);
  Rule rule(arguments);
  signal.load(rule, [&](int first, int step, Cell cell) { line.at(first, step) = cell; });
  rule.end_loads();
  __syncthreads();

  sweep_lines<Rule, Shape::kWindowY, Shape::kWeighsY, kBlock, Shape::kThreads, true>(
      OneLine{}, (signal.results + kBlock - 1) / kBlock, [&](int) { return line; }, weights,
      arena.take<Cell>(0), [](int, int) { return true; },
      [&](int, int first, const Cell(&results)[kBlock]) {
#pragma unroll
        for (int at = 0; at < kBlock; at += Line::kPerPack) {
          write_aligned(line.pack_at(first, at),
                        reinterpret_cast<const Cell(&)[Line::kPerPack]>(results[at]));
        }
      });
  __syncthreads();
  signal.template store<typename Rule::Output>([&](int first, int step, int lane, void* target) {
    return rule.finish(line.at(first, step), lane, target);
  });
}

}  // namespace thops::cuda
