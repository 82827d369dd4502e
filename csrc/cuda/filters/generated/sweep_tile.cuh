#pragma once

#include "cuda/filters/generated/runs.cuh"

// A separable filter in one tile: along z as it loads, along x in place, and along y as it stores.
namespace thops::cuda {

template <class Cell>
struct TileRow {
  const Cell* start;

  template <int From, int Count>
  __device__ __forceinline__ void read(int first, Cell (&cells)[Count]) const {
    read_aligned<From>(start + first, cells);
  }
};

template <class Cell, int Pitch>
struct TileColumn {
  const Cell* start;

  template <int From, int Count>
  __device__ __forceinline__ void read(int first, Cell (&cells)[Count]) const {
#pragma unroll
    for (int i = 0; i < Count; ++i) cells[i] = (start + first * Pitch)[(From + i) * Pitch];
  }
};

template <class Shape>
__device__ __forceinline__ void sweep_tile(const SweepArguments& arguments) {
  using Rule = typename Shape::Rule;
  using Cell = typename Rule::Cell;
  constexpr int kThreads = Shape::kThreads;
  SharedArena arena;
  const Cell* along_z =
      stage_weights<Cell, Shape::kWindowZ, Shape::kWeighsZ, kThreads>(arguments, 0, arena);
  const Cell* along_y =
      stage_weights<Cell, Shape::kWindowY, Shape::kWeighsY, kThreads>(arguments, 1, arena);
  const Cell* along_x =
      stage_weights<Cell, Shape::kWindowX, Shape::kWeighsX, kThreads>(arguments, 2, arena);
  const Tile<Shape, Rule, Shape::kHasPlanes> tile(arguments.bricks, arena);
  Cell* scratch = arena.take<Cell>(0);

  Rule rule(arguments);
  if constexpr (Shape::kHasPlanes) {
    tile.load_folded(rule, [&](const auto& planes, auto& results) {
      short_run<Rule, Shape::kWindowZ, Shape::kWeighsZ>(planes, along_z, results);
    });
  } else {
    tile.load(rule);
  }
  rule.end_loads();
  __syncthreads();

  if constexpr (Shape::kWindowX > 1 || Shape::kWeighsX != Weighing::None) {
    // Neighbouring threads take neighbouring rows, which the pitch puts in different banks.
    sweep_lines<Rule, Shape::kWindowX, Shape::kWeighsX, Shape::kRunX, kThreads, true>(
        arguments.stacked_rows, Shape::kWidth / Shape::kRunX,
        [&](int row) { return TileRow<Cell>{tile.row_at(0, row)}; }, along_x, scratch,
        [&](int, int first) { return tile.has_result(first); },
        [&](int row, int first, const auto& results) {
          write_aligned(tile.row_at(0, row) + first, results);
        });
    __syncthreads();
  }

  constexpr uint32_t kWidth = Shape::kWidth;
  sweep_lines<Rule, Shape::kWindowY, Shape::kWeighsY, Shape::kRunY, kThreads, false>(
      arguments.stacked_columns, arguments.bricks.height / Shape::kRunY,
      [&](uint32_t line) {
        return TileColumn<Cell, Shape::kPitch>{tile.row_at(line / kWidth, 0) + line % kWidth};
      },
      along_y, scratch, [&](uint32_t line, int) { return tile.has_result(line % kWidth); },
      [&](uint32_t line, int first, const auto& results) {
        const uint32_t plane = line / kWidth;
        tile.template store<typename Rule::Output, Shape::kRunY>(
            plane / Shape::kDepth, plane % Shape::kDepth, first, line % kWidth,
            [&](int lane, int i, void* target) { return rule.finish(results[i], lane, target); });
      });
}

}  // namespace thops::cuda
