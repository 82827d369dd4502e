#pragma once

#include "core/filter/stencil.h"
#include "core/unroll.h"
#include "cuda/bits.cuh"
#include "cuda/launch.cuh"

// The tile that every filter works from: part of one plane, with its halo and border, converted to
// the filter's working type. No kernel but this loader knows the input's dtype, strides or border.
namespace thops::cuda {

template <class T>
struct alignas(lesser<size_t>(4 * sizeof(T), 16)) Quad {
  T at[4];
};

struct TileOrigin {
  Offsets image;
  int64_t z;
  int64_t y;
  int64_t x;
};

struct Tiling {
  int width;   // outputs; a power of two, 32 or more
  int height;  // outputs
  // With too few rows, as in a signal, the tile's rows are consecutive pieces of one.
  bool is_folded;
  bool is_aligned;  // the input's quads are
  bool z_first;     // z is the input's innermost dim, as with channels last

  int rows;   // with the halo
  int lead;   // columns before the first output's: whole quads, so that loads stay aligned
  int skip;   // columns before the first window
  int pitch;  // between rows in shared memory
  Divisor quads;
  Divisor across;
  Divisor down;
  Divisor planes;
  int64_t blocks;

  // Keeps the area, where the image is narrower than `wanted_width`.
  Tiling(const Stencil& stencil, const void* input, int element_bytes, int wanted_width,
         int wanted_height, int height_multiple, bool is_padded) {
    const auto& [z, y, x] = stencil.axes;
    width = lesser<int64_t>(wanted_width, greater<int64_t>(ceil_pow2(x.size), kWarpSize));
    height = wanted_height * (wanted_width / width);
    is_folded = y.window == 1 && 2 * y.size <= height && x.size > width * y.size;
    const int64_t useful = is_folded ? ceil_div(x.size, width) : y.size;
    height = lesser<int64_t>(height, round_up(useful, height_multiple));
    const auto bits = reinterpret_cast<uintptr_t>(input) / element_bytes |
                      stencil.image_stride_bits | (y.size > 1 ? y.stride : 0) |
                      (z.size > 1 ? z.stride : 0);
    is_aligned = x.stride == 1 && bits % 4 == 0;
    z_first = z.stride < x.stride;

    rows = height + y.window - 1;
    lead = round_up(x.before, 4);
    skip = lead - x.before;
    quads = Divisor(ceil_div(lead + width + x.after(), 4));
    pitch = 4 * (quads.value() | is_padded);
    const int64_t tiles_across = ceil_div(x.size, is_folded ? width * height : width);
    const int64_t tiles_down = is_folded ? y.size : ceil_div(y.size, height);
    across = Divisor(tiles_across);
    down = Divisor(tiles_down);
    planes = Divisor(z.size);
    blocks = tiles_across * tiles_down * z.size * stencil.images.count();
  }

  int64_t cells() const { return int64_t{rows} * pitch; }

  __device__ TileOrigin origin(const Stencil& stencil) const {
    uint32_t rest = blockIdx.x;
    TileOrigin at;
    if (z_first) at.z = planes.split(rest);
    at.x = int64_t{across.split(rest)} * (is_folded ? width * height : width);
    at.y = int64_t{down.split(rest)} * (is_folded ? 1 : height);
    if (!z_first) at.z = planes.split(rest);
    at.image = stencil.images.locate(rest);
    return at;
  }
};

// Where the results of one of a tile's columns go, from `row` down.
struct TileColumn {
  int64_t offset;
  int64_t step;
  int count;  // of the rows from there that are in the image

  __device__ TileColumn(const Stencil& stencil, const Tiling& tiling, const TileOrigin& origin,
                        int row, int column) {
    const int64_t x = origin.x + column + (tiling.is_folded ? row * tiling.width : 0);
    const int64_t y = origin.y + (tiling.is_folded ? 0 : row);
    const int64_t columns_left = stencil.axes[kX].size - x;
    const int64_t rows_left = tiling.is_folded
                                  ? (columns_left + tiling.width - 1) >> (__ffs(tiling.width) - 1)
                                  : stencil.axes[kY].size - y;
    offset = origin.image.output + stencil.output_offset(origin.z, y, x);
    step = tiling.is_folded ? tiling.width : stencil.axes[kY].output_stride;
    count = columns_left > 0 ? lesser<int64_t>(rows_left, tiling.height - row) : 0;
  }
};

// Reads through the read-only cache.
template <class Element>
struct GlobalReader {
  const Element* image;

  __device__ Element one(int64_t offset) const { return read(image + offset); }
  __device__ Quad<Element> four(int64_t offset) const {
    return read(reinterpret_cast<const Quad<Element>*>(image + offset));
  }

 private:
  template <class T>
  static __device__ T read(const T* address) {
    constexpr int kBytes = lesser<size_t>(sizeof(T), 16);
    Bits<kBytes> parts[sizeof(T) / kBytes];
#pragma unroll
    for (size_t i = 0; i < sizeof(T) / kBytes; ++i) {
      parts[i] = load_bits<kBytes>(reinterpret_cast<const std::byte*>(address) + i * kBytes);
    }
    T value;
    memcpy(&value, parts, sizeof value);
    return value;
  }
};

// Fills the tile from the plane at position `z`. `convert` turns an element into Work, and
// `put(cell, values)` stores a quad. A thread gets the same cells on every call.
template <class Work, class Reader, class Convert, class Put>
__device__ __forceinline__ void load_tile(Work* tile, const Stencil& stencil, const Tiling& tiling,
                                          const TileOrigin& origin, int64_t z, Reader reader,
                                          Work constant, Convert convert, Put put) {
  constexpr int kInFlight = 3;
  const Axis& along_y = stencil.axes[kY];
  const int64_t size_x = stencil.axes[kX].size;
  const int64_t first_x = origin.x - tiling.lead;
  const int64_t first_y = origin.y - along_y.before;
  const int64_t plane = stencil.source(kZ, z);
  const int64_t plane_offset = plane * stencil.axes[kZ].stride;
  const uint32_t items = tiling.rows * tiling.quads.value();
  const int row_span = 4 * tiling.quads.value();
  const auto cell = [&](int row, int column) {
    return reinterpret_cast<Quad<Work>*>(tile + row * tiling.pitch + column);
  };

  // The quads in these rows and columns lie in the image. In a folded tile, columns run on through
  // the rows.
  const int fold = tiling.is_folded ? tiling.width : 0;
  const auto clipped = [](int64_t value, int most) {
    return static_cast<int>(lesser<int64_t>(greater<int64_t>(value, 0), most));
  };
  const bool is_readable = tiling.is_aligned && plane != kNoSource;
  const int row_begin = clipped(-first_y, tiling.rows);
  const int row_end =
      !is_readable ? 0 : (fold != 0 ? tiling.rows : clipped(along_y.size - first_y, tiling.rows));
  const int last_column = (tiling.rows - 1) * fold + row_span;
  const int column_begin = clipped(-first_x, last_column);
  const int column_end = clipped(size_x - first_x - 3, last_column);
  const auto is_inside = [&](int row, int column) {
    const int along = column + row * fold;
    return row >= row_begin && row < row_end && along >= column_begin && along < column_end;
  };
  const int64_t corner = plane_offset + first_y * along_y.stride + first_x;
  const int64_t row_step = fold != 0 ? fold : along_y.stride;

  for (uint32_t first = threadIdx.x; first < items && is_readable;
       first += kInFlight * blockDim.x) {
    decltype(reader.four(0)) loaded[kInFlight];
    Quad<Work>* cells[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      uint32_t row = first + i * blockDim.x;
      const int column = 4 * tiling.quads.split(row);
      cells[i] = is_inside(row, column) ? cell(row, column) : nullptr;
      if (cells[i] != nullptr) loaded[i] = reader.four(corner + row * row_step + column);
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      if (cells[i] == nullptr) continue;
      const auto& [a, b, c, d] = loaded[i].at;
      put(cells[i], {convert(a), convert(b), convert(c), convert(d)});
    }
  }
  if (is_inside(0, 0) && is_inside(tiling.rows - 1, row_span - 4)) return;

  for (uint32_t item = threadIdx.x; item < items; item += blockDim.x) {
    uint32_t row = item;
    const int column = 4 * tiling.quads.split(row);
    if (is_inside(row, column)) continue;
    const int64_t y = stencil.source(kY, first_y + (fold != 0 ? 0 : row));
    const int64_t x = first_x + column + row * fold;
    const int64_t row_offset = plane_offset + y * along_y.stride;
    Quad<Work> values = {constant, constant, constant, constant};
    if (plane != kNoSource && y != kNoSource) {
      int64_t sources[4] = {x, x + 1, x + 2, x + 3};
      if (x < 0 || x + 3 >= size_x) {
#pragma unroll 1
        for (int i = 0; i < 4; ++i) {  // rotates, so that one copy of the border's code serves all
          const int64_t source = stencil.source(kX, sources[0]);
          sources[0] = sources[1], sources[1] = sources[2], sources[2] = sources[3],
          sources[3] = source;
        }
      }
      decltype(reader.one(0)) loaded[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        loaded[i] =
            reader.one(row_offset + greater<int64_t>(sources[i], 0) * stencil.axes[kX].stride);
      }
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        if (sources[i] != kNoSource) values.at[i] = convert(loaded[i]);
      }
    }
    put(cell(row, column), values);
  }
}

struct PutQuad {
  template <class Work>
  __device__ void operator()(Quad<Work>* cell, Quad<Work> values) const {
    *cell = values;
  }
};

}  // namespace thops::cuda
