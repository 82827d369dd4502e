#pragma once

#include "cuda/filters/table_plan.h"
#include "cuda/runtime/launch.cuh"

// A tile of cells in shared memory, with its halo. Its results lie in *segments* of 32 along x, and
// each thread has one result in each of its warp's. All threads find an element of their windows at
// the same distance, so one number serves the block. With two lanes, a cell holds two tiles that
// have the same columns.
namespace thops::cuda {

struct alignas(16) Segment {
  int64_t output;
  int corner;  // the cell at which its first window starts
  int count;   // of its results that lie in the image
};

struct SegmentTiling {
  int outputs[kAxes];
  int64_t tiles[kAxes];
  int64_t tiles_per_column;
  Divisor segments_per_row;
  Divisor output_rows;
  Divisor row_cells;
  Divisor plane_rows;
  int rows;
  int padded_cells;
  int listed_columns;

  SegmentTiling(const Stencil& stencil, const SegmentShape& shape)
      : segments_per_row(shape.outputs[kX] / kWarpSize),
        output_rows(shape.outputs[kY]),
        row_cells(shape.extents[kX]),
        plane_rows(shape.extents[kY]),
        rows(shape.extents[kZ] * shape.extents[kY]),
        padded_cells(shape.padded_cells),
        listed_columns(shape.listed_columns) {
    for (int a = 0; a < kAxes; ++a) {
      outputs[a] = shape.outputs[a];
      tiles[a] = ceil_div(stencil.axes[a].size, outputs[a]);
    }
    tiles_per_column = stencil.images.count() * tiles[kZ] * tiles[kY];
  }

  Grid grid(int cell_bytes, int lanes, int64_t more_bytes = 0) const {
    return {ceil_div(tiles_per_column, lanes) * tiles[kX], kTableThreads,
            round_up(int64_t{padded_cells} * cell_bytes, 16) +
                shared_bytes_for<int64_t>(rows * lanes + listed_columns) +
                shared_bytes_for<Segment>(kSegments * lanes) + more_bytes};
  }

  THOPS_INLINE int cell_at(int z, int y, int x) const {
    return (z * plane_rows.value() + y) * row_cells.value() + x;
  }
};

template <class Cell, int Lanes>
class SegmentTile {
 public:
  Cell* const cells;

  // The segments can be read after load().
  __device__ __forceinline__ SegmentTile(const Stencil& stencil, const SegmentTiling& tiling,
                                         SharedArena& arena)
      : cells(arena.take<Cell>(tiling.padded_cells)),
        stencil_(stencil),
        tiling_(tiling),
        row_offsets_(arena.take<int64_t>(tiling.rows * Lanes + tiling.listed_columns)),
        segments_(arena.take<Segment>(kSegments * Lanes)),
        column_tile_(quotient(blockIdx.x, tiling.tiles[kX])),
        left_((blockIdx.x - column_tile_ * tiling.tiles[kX]) * tiling.outputs[kX]) {
    if (threadIdx.x < kSegments * Lanes)
      segments_[threadIdx.x] = make_segment(threadIdx.x / Lanes, threadIdx.x % Lanes);
  }

  // That of the thread's result `i`.
  __device__ __forceinline__ Segment segment(int i, int lane = 0) const {
    return segments_[number_of(i) * Lanes + lane];
  }

  __device__ __forceinline__ const Cell* corner(int i) const {
    return cells + segment(i).corner + column();
  }

  static __device__ __forceinline__ int column() { return threadIdx.x % kWarpSize; }

  __device__ __forceinline__ Pixel pixel(int i, int lane = 0) const {
    Pixel first = first_pixel(number_of(i), lane);
    first.at[kX] += column();
    first.output += column();
    return first;
  }

  __device__ __forceinline__ int cell_count() const {
    return tiling_.rows * tiling_.row_cells.value();
  }

  // For the part of the window that has this corner. convert(an element for each lane) gives a
  // cell. No barrier follows.
  template <class Element, class Convert>
  __device__ __forceinline__ void load(const Element* input, Element constant, int3 part,
                                       Convert convert) const {
    const Axis(&axes)[kAxes] = stencil_.axes;
    bool has_constant = false;
    // The threads that list the segments come last.
    for (int entry = kTableThreads - 1 - threadIdx.x; entry < tiling_.rows * Lanes;
         entry += kTableThreads) {
      const Pixel origin = origin_of(entry % Lanes);
      uint32_t z = entry / Lanes;
      const int y = tiling_.plane_rows.split(z);
      const int64_t row = stencil_.row_offset(origin.at[kZ] - axes[kZ].before + part.z + z,
                                              origin.at[kY] - axes[kY].before + part.y + y);
      row_offsets_[entry] = row == kNoSource ? kNoSource : origin.image.input + row;
      has_constant |= row == kNoSource;
    }
    const int64_t first = left_ - axes[kX].before + part.x;
    int64_t* const column_offsets = row_offsets_ + tiling_.rows * Lanes;
    for (int x = threadIdx.x; x < tiling_.listed_columns; x += kTableThreads)
      column_offsets[x] = stencil_.offset_in_row(0, first + x);
    has_constant = __syncthreads_or(has_constant);
    if (!has_constant && first >= 0 && first + tiling_.row_cells.value() <= axes[kX].size &&
        axes[kX].stride == 1) {
      load_cells<kTableCellsPerThread, Element>(
          convert, [&](int64_t row, uint32_t x) { return __ldg(input + first + row + x); });
    } else if (tiling_.listed_columns > 0) {
      load_cells<kTableCellsPerThread, Element>(convert, [&](int64_t row, uint32_t x) {
        const int64_t column = column_offsets[x];
        return (row | column) < 0 ? constant : __ldg(input + row + column);
      });
    } else {
      load_cells<kTableCellsPerThread / 2, Element>(convert, [&](int64_t row, uint32_t x) {
        const int64_t offset = stencil_.offset_in_row(row, first + x);
        return offset == kNoSource ? constant : __ldg(input + offset);
      });
    }
  }

 private:
  static __device__ __forceinline__ int number_of(int i) {
    return threadIdx.x / kWarpSize * kResultsPerThread + i;
  }

  // A second lane with no tile of its own repeats the first. The pixel has no output yet.
  __device__ __forceinline__ Pixel origin_of(int lane) const {
    const int64_t tile = lesser(column_tile_ * Lanes + lane, tiling_.tiles_per_column - 1);
    const int64_t plane = quotient(tile, tiling_.tiles[kY]);
    const int64_t image = quotient(plane, tiling_.tiles[kZ]);
    return {stencil_.images.locate(image),
            {(plane - image * tiling_.tiles[kZ]) * tiling_.outputs[kZ],
             (tile - plane * tiling_.tiles[kY]) * tiling_.outputs[kY], left_},
            0};
  }

  __device__ __forceinline__ int3 place_of(uint32_t number) const {
    const int x = tiling_.segments_per_row.split(number) * kWarpSize;
    const int y = tiling_.output_rows.split(number);
    return make_int3(x, y, number);
  }

  __device__ __forceinline__ Pixel first_pixel(int number, int lane) const {
    const int3 place = place_of(number);
    Pixel pixel = origin_of(lane);
    pixel.at[kZ] += place.z;
    pixel.at[kY] += place.y;
    pixel.at[kX] += place.x;
    pixel.output =
        pixel.image.output + stencil_.output_offset(pixel.at[kZ], pixel.at[kY], pixel.at[kX]);
    return pixel;
  }

  __device__ __forceinline__ Segment make_segment(int number, int lane) const {
    const int3 place = place_of(number);
    if (place.z >= tiling_.outputs[kZ]) return {0, 0, 0};
    const Pixel pixel = first_pixel(number, lane);
    const bool exists =
        pixel.at[kZ] < stencil_.axes[kZ].size && pixel.at[kY] < stencil_.axes[kY].size;
    return {
        pixel.output, tiling_.cell_at(place.z, place.y, place.x),
        exists ? static_cast<int>(lesser<int64_t>(stencil_.axes[kX].size - pixel.at[kX], kWarpSize))
               : 0};
  }

  template <int InFlight, class Element, class Convert, class Read>
  __device__ __forceinline__ void load_cells(Convert convert, Read read) const {
    const uint32_t count = cell_count();
#pragma unroll 1
    for (uint32_t first = threadIdx.x; first < count; first += InFlight * kTableThreads) {
      Element loaded[InFlight][Lanes];
#pragma unroll
      for (int i = 0; i < InFlight; ++i) {
        uint32_t row = min(first + i * kTableThreads, count - 1);
        const uint32_t x = tiling_.row_cells.split(row);
#pragma unroll
        for (int lane = 0; lane < Lanes; ++lane)
          loaded[i][lane] = read(row_offsets_[row * Lanes + lane], x);
      }
#pragma unroll
      for (int i = 0; i < InFlight; ++i) cells[first + i * kTableThreads] = convert(loaded[i]);
    }
  }

  const Stencil& stencil_;
  const SegmentTiling& tiling_;
  int64_t* const row_offsets_;  // by row and lane, and then those of the listed columns
  Segment* const segments_;
  const int64_t column_tile_;
  const int64_t left_;
};

}  // namespace thops::cuda
