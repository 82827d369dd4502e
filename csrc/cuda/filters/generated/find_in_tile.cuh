#pragma once

#include "cuda/filters/generated/lanes.cuh"
#include "cuda/filters/generated/tile.cuh"

// Finds where in its window each result of a rank filter came from. A result is a bit copy of the
// first such element, so bits are all that need comparing.
namespace thops::cuda {

// Taps are numbered in floats. The move then runs beside the comparison, which is at half rate.
template <class Cell>
__device__ __forceinline__ void note_if_equal(float& noted, Cell a, Cell b, float step) {
  if constexpr (sizeof(Cell) == 4) {
    asm("{ .reg .pred p; setp.eq.u32 p, %1, %2; @p fma.rn.f32 %0, %0, 0f00000000, %3; }"
        : "+f"(noted)
        : "r"(a), "r"(b), "f"(step));
  } else if (a == b) {
    noted = step;
  }
}

template <class Shape>
__device__ __forceinline__ void find_in_tile(const SourceArguments& arguments) {
  using Rule = PlainBits<typename Shape::Bits>;
  using Cell = typename Rule::Cell;
  constexpr int kRun = Shape::kRunY;
  constexpr int kRows = Shape::kWindowY;
  constexpr int kColumns = Shape::kWindowX;
  constexpr int kLast = Shape::kWindowZ * kRows * kColumns - 1;
  // The window's rows go in equal parts, of which the last may overlap the one before.
  constexpr int kParts = (kRows + 15) / 16;
  constexpr int kPartRows = (kRows + kParts - 1) / kParts;
  const Bricks& bricks = arguments.bricks;
  SharedArena arena;
  const Tile<Shape, Rule> tile(bricks, arena);
  Rule rule;
  tile.load(rule);
  __syncthreads();

  tile.template for_each_run<1>(arguments.runs, [&](int slot, int plane, int row, int column) {
    const BrickOrigin& origin = tile.origins[slot];
    const int count = tile.count_results(origin, plane, row);
    if (count <= 0) return;
    const auto* given = static_cast<const typename Shape::Bits*>(arguments.results) +
                        tile.output_offset(origin, plane, row, column);
    Cell results[kRun];
    float firsts[kRun];
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      results[i] = __ldg(given + min(i, count - 1) * bricks.y.output_stride);
      firsts[i] = kLast;
    }
#pragma unroll 1
    for (int part = 0; part < Shape::kWindowZ * kParts; ++part) {
      const int z = part / kParts;
      const int top = min(part % kParts * kPartRows, kRows - kPartRows);
      const Cell* cells = tile.row_at(slot * tile.kPlanes + plane + z, row + top) + column;
      float base = (z * kRows + top) * kColumns;
#pragma unroll(kPartRows > 2 ? 1 : 4)
      for (int x = 0; x < kColumns; ++x, ++base) {
        Cell held[kRun + kPartRows - 1];
#pragma unroll
        for (int i = 0; i < kRun + kPartRows - 1; ++i) held[i] = cells[i * Shape::kPitch + x];
#pragma unroll
        for (int i = 0; i < kRun; ++i) {
          float first = kLast;
#pragma unroll
          for (int y = kPartRows - 1; y >= 0; --y)
            note_if_equal(first, held[i + y], results[i], y * kColumns);
          firsts[i] = fminf(firsts[i], base + first);
        }
      }
    }
    const int at[] = {origin.z + plane, origin.y + row, tile.left + column};
    tile.template store<int64_t, kRun>(slot, plane, row, column, [&](int, int i, void*) {
      const auto tap = static_cast<uint32_t>(firsts[i]);
      const int z = Shape::kHasPlanes
                        ? source_along<Shape, Shape::kWindowZ>(
                              bricks.z, at[0] - bricks.z.before + tap / (kRows * kColumns))
                        : 0;
      const int y = source_along<Shape, kRows>(
          bricks.y, at[1] + i - bricks.y.before + tap / kColumns % kRows);
      const int x =
          source_along<Shape, kColumns>(bricks.x, at[2] - bricks.x.before + tap % kColumns);
      if (Shape::kBorder == Border::Constant && (z | y | x) < 0) return kFromConstant;
      // The host has checked that distances fit 32 bits.
      return int64_t{
          (Shape::kHasPlanes ? (z - at[0]) * static_cast<int>(bricks.z.output_stride) : 0) +
          (y - at[1] - i) * static_cast<int>(bricks.y.output_stride) +
          (x - at[2]) * static_cast<int>(bricks.x.output_stride)};
    });
  });
}

}  // namespace thops::cuda
