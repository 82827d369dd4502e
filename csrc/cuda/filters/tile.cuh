#pragma once

#include "core/base/unroll.h"
#include "core/filters/stencil.h"
#include "cuda/primitives/bits.cuh"
#include "cuda/runtime/launch.cuh"

// The tile that every filter works from: part of one plane, with its halo and border, converted to
// the filter's working type. No kernel but this loader knows the input's dtype, strides or border.
namespace thops::cuda {

template <class T>
struct alignas(lesser<size_t>(4 * sizeof(T), 16)) Quad {
  T at[4];
};

inline bool has_aligned_quads(const Stencil& stencil, const void* input, int element_bytes) {
  const auto& [z, y, x] = stencil.axes;
  const auto bits = reinterpret_cast<uintptr_t>(input) / element_bytes | stencil.image_stride_bits |
                    (y.size > 1 ? y.stride : 0) | (z.size > 1 ? z.stride : 0);
  return x.stride == 1 && bits % 4 == 0;
}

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
    is_aligned = has_aligned_quads(stencil, input, element_bytes);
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

  // How far along x each of the tile's rows is from the one above.
  THOPS_INLINE int fold() const { return is_folded ? width : 0; }
  __device__ int log_width() const { return __ffs(width) - 1; }
};

// Where a block's tile lies. One thread works it out for all: the 64-bit arithmetic would otherwise
// cost each thread as much as its pixels do, and hold on to its registers.
struct TileOrigin {
  Offsets image;
  int64_t z;
  int64_t y;
  int64_t x;
  int64_t corner;  // the offset of the first cell in a plane of contiguous rows
  int64_t output;
  // The quads from these rows and columns on lie in the image, and are aligned. In a folded tile,
  // columns run on through the rows.
  int first_row;
  int first_column;
  uint32_t inside_rows;
  uint32_t inside_columns;
  int rows_left;  // of outputs
  int columns_left;
  bool has_edges;

  __device__ bool is_inside(int row, int column, int fold) const {
    return static_cast<uint32_t>(row - first_row) < inside_rows &&
           static_cast<uint32_t>(column + row * fold - first_column) < inside_columns;
  }
};

// Includes a barrier.
__device__ __forceinline__ const TileOrigin& locate_tile(const Stencil& stencil,
                                                         const Tiling& tiling) {
  __shared__ TileOrigin shared;
  if (threadIdx.x == 0) {
    const auto& [along_z, along_y, along_x] = stencil.axes;
    const int span = tiling.is_folded ? tiling.width * tiling.height : tiling.width;
    TileOrigin at;
    uint32_t rest = blockIdx.x;
    if (tiling.z_first) at.z = tiling.planes.split(rest);
    at.x = int64_t{tiling.across.split(rest)} * span;
    at.y = int64_t{tiling.down.split(rest)} * (tiling.is_folded ? 1 : tiling.height);
    if (!tiling.z_first) at.z = tiling.planes.split(rest);
    at.image = stencil.images.locate(rest);
    at.output = at.image.output + stencil.output_offset(at.z, at.y, at.x);

    const auto clipped = [](int64_t value, int most) {
      return static_cast<int>(lesser<int64_t>(greater<int64_t>(value, 0), most));
    };
    const int64_t first_x = at.x - tiling.lead;
    const int64_t first_y = at.y - along_y.before;
    const int last_quad = 4 * (tiling.quads.value() - 1);
    const int columns = (tiling.rows - 1) * tiling.fold() + last_quad + 1;
    at.corner = first_y * along_y.stride + first_x;
    at.first_row = clipped(-first_y, tiling.rows);
    at.first_column = clipped(-first_x, columns);
    const int end_row =
        tiling.is_folded ? tiling.rows : clipped(along_y.size - first_y, tiling.rows);
    at.inside_rows = tiling.is_aligned ? end_row - at.first_row : 0;
    at.inside_columns = greater(clipped(along_x.size - first_x - 3, columns) - at.first_column, 0);
    at.has_edges =
        !at.is_inside(0, 0, 0) || !at.is_inside(tiling.rows - 1, last_quad, tiling.fold());
    at.rows_left = tiling.is_folded ? tiling.height : clipped(along_y.size - at.y, tiling.height);
    at.columns_left = clipped(along_x.size - at.x, span);
    shared = at;
  }
  __syncthreads();
  return shared;
}

// Where the results of one of a tile's columns go, from `row` down.
struct TileColumn {
  int64_t offset;
  int64_t step;
  int count;  // of the rows from there that are in the image

  __device__ TileColumn(const Stencil& stencil, const Tiling& tiling, const TileOrigin& origin,
                        int row, int column) {
    step = tiling.is_folded ? tiling.width : stencil.axes[kY].output_stride;
    offset = origin.output + row * step + column;
    const int columns_left = origin.columns_left - column;
    const int rows = tiling.is_folded ? (columns_left + tiling.width - 1) >> tiling.log_width()
                                      : origin.rows_left;
    count = columns_left > 0 ? rows - row : 0;
  }
};

// Reads through the read-only cache.
template <class Element>
struct GlobalReader {
  const Element* image;

  __device__ GlobalReader from(int64_t offset) const { return {image + offset}; }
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

template <class Work>
__device__ __forceinline__ Quad<Work>* cell_at(int byte) {
  return reinterpret_cast<Quad<Work>*>(SharedArena().take<std::byte>(0) + byte);
}

// The quads that load_tile leaves: the border, and everything of an unaligned or strided image. Not
// inlined, so that its registers and its code are not every kernel's.
template <class Reader, class Filler>
__device__ __noinline__ bool load_edges(int first_byte, const Stencil& stencil,
                                        const Tiling& tiling, const TileOrigin& origin,
                                        int64_t plane, Reader reader, Filler filler) {
  using Work = decltype(filler.constant);
  const Axis along_x = stencil.axes[kX];
  const Divisor quads = tiling.quads;
  const int fold = tiling.fold();
  // No result needs the rows and columns past these.
  const int rows = origin.rows_left + stencil.axes[kY].window - 1;
  const int columns = tiling.lead + origin.columns_left + along_x.after();
  for (uint32_t item = threadIdx.x; item < rows * quads.value(); item += blockDim.x) {
    uint32_t row = item;
    const int column = 4 * quads.split(row);
    if (column + row * fold >= columns ||
        (plane != kNoSource && origin.is_inside(row, column, fold)))
      continue;
    const int64_t y =
        stencil.source(kY, origin.y - stencil.axes[kY].before + (fold != 0 ? 0 : row));
    const int64_t x = origin.x - tiling.lead + column + row * fold;
    const int64_t row_offset = plane * stencil.axes[kZ].stride + y * stencil.axes[kY].stride;
    Quad<Work> values = {filler.constant, filler.constant, filler.constant, filler.constant};
    if (plane != kNoSource && y != kNoSource) {
      int64_t sources[4] = {x, x + 1, x + 2, x + 3};
      if (x < 0 || x + 3 >= along_x.size) {
#pragma unroll
        for (int i = 0; i < 4; ++i) sources[i] = stencil.source(kX, x + i);
      }
      decltype(reader.one(0)) loaded[4];
#pragma unroll
      for (int i = 0; i < 4; ++i)
        loaded[i] = reader.one(row_offset + greater<int64_t>(sources[i], 0) * along_x.stride);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        if (sources[i] != kNoSource) values.at[i] = filler.convert(loaded[i]);
      }
    }
    filler.put(cell_at<Work>(first_byte + (row * tiling.pitch + column) * sizeof(Work)), values);
  }
  return filler.flag;
}

// Fills the tile that starts at `first_cell` of the block's shared memory from the plane at
// position `z`. A Filler has the border's `constant`, can `convert` an element, which may raise its
// `flag`, and can `put` a quad. A thread gets the same cells on every call. Returns the flag.
template <class Reader, class Filler>
__device__ __forceinline__ bool load_tile(int first_cell, const Stencil& stencil,
                                          const Tiling& tiling, const TileOrigin& origin, int64_t z,
                                          Reader reader, Filler filler) {
  using Work = decltype(filler.constant);
  constexpr int kInFlight = sizeof(reader.four(0)) == 16 ? 6 : 3;
  const int first_byte = first_cell * sizeof(Work);
  const int64_t plane = stencil.source(kZ, z);
  const int fold = tiling.fold();
  const int64_t corner = plane * stencil.axes[kZ].stride + origin.corner;
  const int64_t row_step = fold != 0 ? fold : stencil.axes[kY].stride;
  const uint32_t items =
      plane == kNoSource ? 0 : (origin.first_row + origin.inside_rows) * tiling.quads.value();
#pragma unroll 1
  for (uint32_t first = threadIdx.x; first < items; first += kInFlight * blockDim.x) {
    decltype(reader.four(0)) loaded[kInFlight];
    int bytes[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      uint32_t row = first + i * blockDim.x;
      bytes[i] = -1;
      if (i >= 3 && first - threadIdx.x + 3 * blockDim.x >= items) continue;  // a small tile
      const uint32_t column = 4 * tiling.quads.split(row);
      const int byte = first_byte + (row * tiling.pitch + column) * sizeof(Work);
      bytes[i] = origin.is_inside(row, column, fold) ? byte : -1;
      if (bytes[i] >= 0) loaded[i] = reader.four(corner + row * row_step + column);
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      if (bytes[i] < 0) continue;
      const auto& [a, b, c, d] = loaded[i].at;
      filler.put(cell_at<Work>(bytes[i]),
                 {filler.convert(a), filler.convert(b), filler.convert(c), filler.convert(d)});
    }
  }
  if (!origin.has_edges && plane != kNoSource) return filler.flag;
  return load_edges(first_byte, stencil, tiling, origin, plane, reader, filler);
}

}  // namespace thops::cuda
