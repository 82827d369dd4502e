#pragma once

#include "core/base/float_formats.h"
#include "cuda/filters/tile.cuh"

// Square windows of 3, 5 or 7 need no tile. A thread goes down a strip four pixels wide and keeps
// the rows of its window in registers; its neighbours' pixels come from L1. With no barrier and no
// special case for the edges, this runs at the speed of a copy.
namespace thops::cuda {

// The side of the window, or 0 unless it is such a square on wide rows of aligned quads.
inline int strip_window(const Stencil& stencil, const void* input, int element_bytes) {
  const auto& [z, y, x] = stencil.axes;
  const bool is_small_square =
      z.window == 1 && y.window == x.window && x.window % 2 == 1 && x.window > 1 && x.window <= 7;
  const bool has_quads = has_aligned_quads(stencil, input, element_bytes) && x.size % 4 == 0;
  return is_small_square && has_quads && x.size >= 64 && x.size <= INT32_MAX && element_bytes <= 4
             ? x.window
             : 0;
}

template <class Body>
void with_strip_window(int side, Body body) {
  if (side == 3) return body(std::integral_constant<int, 3>{});
  if (side == 5) return body(std::integral_constant<int, 5>{});
  body(std::integral_constant<int, 7>{});
}

struct Strips {
  int log_across;  // a block's threads along x: a warp or more
  int rows;        // of results per thread, up to 26: a lane looks up each row of input
  int threads;
  Divisor across;
  Divisor down;
  Divisor planes;
  int64_t count;  // of rows of threads
  int64_t blocks;

  Strips(const Stencil& stencil, int block_x, int block_y, int rows)
      : rows(rows), threads(block_x * block_y) {
    const auto& [z, y, x] = stencil.axes;
    log_across = greater(lesser(ceil_log2(block_x), ceil_log2(x.size / 4)), ceil_log2(kWarpSize));
    across = Divisor(ceil_div(x.size / 4, 1 << log_across));
    down = Divisor(ceil_div(y.size, rows));
    planes = Divisor(z.size);
    // A block's rows of threads may belong to different images.
    count = int64_t{down.value()} * z.size * stencil.images.count();
    check_countable(count <= INT32_MAX);
    blocks = ceil_div(count, threads >> log_across) * across.value();
  }
};

// A Filter has the border's `constant`, can `convert(element, is_own)`, `sweep` the values of a row
// into a Row, and `finish` the Rows of a window, from the top, into a quad of elements.
// `kRowsInFlight` are as many as its registers have room for.
template <int Side, class Element, class ReaderOf, class Filter>
__device__ __forceinline__ void filter_strip(const Stencil& stencil, const Strips& strips,
                                             ReaderOf reader_of, Element* output, Filter& filter) {
  constexpr int kReach = Side / 2;
  constexpr int kInFlight = Filter::kRowsInFlight;
  const auto& [along_z, along_y, along_x] = stencil.axes;
  uint32_t rest = blockIdx.x;
  const uint32_t quad = (strips.across.split(rest) << strips.log_across) +
                        (threadIdx.x & ((1 << strips.log_across) - 1));
  rest = rest * (blockDim.x >> strips.log_across) + (threadIdx.x >> strips.log_across);
  const uint32_t quads = along_x.size / 4;
  if (rest >= strips.count || quad - threadIdx.x % kWarpSize >= quads) return;
  const int64_t y = int64_t{strips.down.split(rest)} * strips.rows;
  const uint32_t z = strips.planes.split(rest);
  const Offsets image = stencil.images.locate(rest);
  const auto reader = reader_of(image.input + z * along_z.stride);
  const int rows = lesser<int64_t>(along_y.size - y, strips.rows) + Side - 1;

  // Lanes past the end of the row repeat its last quad, since they still serve the shuffles.
  const int x = 4 * lesser(quad, quads - 1);
  int halo[2 * kReach];
#pragma unroll
  for (int i = 0; i < 2 * kReach; ++i)
    halo[i] = stencil.source(kX, x + (i < kReach ? i - kReach : 4 + i - kReach));
  const int64_t lane_row =
      stencil.source(kY, y - kReach + lesser<int>(threadIdx.x % kWarpSize, rows - 1));
  const unsigned constant_rows = __ballot_sync(kAllLanes, lane_row == kNoSource);
  const int64_t lane_offset = greater<int64_t>(lane_row, 0) * along_y.stride;
  Element* target = output + image.output + stencil.output_offset(z, y, x);

  typename Filter::Row ring[Side];
  for (int first = 0; first < rows; first += Side) {
    Quad<Element> own[kInFlight];
    Element beside[kInFlight][2 * kReach];
#pragma unroll
    for (int r = 0; r < Side; ++r) {
      if (first + r >= rows) break;
#pragma unroll
      for (int ahead = 0; ahead < kInFlight && r % kInFlight == 0 && r + ahead < Side; ++ahead) {
        const auto row = reader.from(
            __shfl_sync(kAllLanes, lane_offset, lesser(first + r + ahead, kWarpSize - 1)));
        own[ahead] = row.four(x);
#pragma unroll
        for (int i = 0; i < 2 * kReach; ++i)
          beside[ahead][i] = row.one(static_cast<uint32_t>(greater(halo[i], 0)));
      }
      decltype(filter.constant) values[Side + 3];
#pragma unroll
      for (int i = 0; i < Side + 3; ++i) {
        const bool is_own = i >= kReach && i < kReach + 4;
        values[i] = filter.convert(is_own ? own[r % kInFlight].at[i - kReach]
                                          : beside[r % kInFlight][i < kReach ? i : i - 4],
                                   is_own);
      }
      if (stencil.border == Border::Constant) {
#pragma unroll
        for (int i = 0; i < Side + 3; ++i) {
          const bool is_own = i >= kReach && i < kReach + 4;
          if ((constant_rows >> (first + r) & 1) != 0 ||
              (!is_own && halo[i < kReach ? i : i - 4] < 0))
            values[i] = filter.constant;
        }
      }
      ring[r] = filter.sweep(values);
      if (first + r < Side - 1) continue;
      const Quad<Element> results =
          filter.finish([&](int i) -> const auto& { return ring[(r + 1 + i) % Side]; });
      if (quad < quads)
        store_bits(reinterpret_cast<std::byte*>(target), bits_as<Bits<sizeof results>>(results));
      target += along_y.output_stride;
    }
  }
}

}  // namespace thops::cuda
