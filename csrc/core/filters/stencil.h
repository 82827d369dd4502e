#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <span>

#include "core/filters/border.h"
#include "core/strides/index_map.h"
#include "core/strides/plan_slices.h"

namespace thops {

// Every filter is 3-D here. Axes that it does not use hold batch dims, and have a window of 1.
inline constexpr int kZ = 0;
inline constexpr int kY = 1;
inline constexpr int kX = 2;
inline constexpr int kAxes = 3;

// Bit a stands for axis a.
using AxisSet = unsigned;

inline constexpr int64_t kMaxWindow = 1 << 20;  // along each axis

struct Axis {
  int64_t size = 1;
  int64_t stride = 0;  // in elements
  int64_t output_stride = 0;
  int window = 1;
  int before = 0;  // positions of a window before its own

  THOPS_INLINE int after() const { return window - 1 - before; }
  THOPS_INLINE int reach() const { return greater(before, after()); }
  THOPS_INLINE Range window_at(int64_t at) const { return {at - before, at - before + window}; }
};

struct Stencil {
  static constexpr int kMaxBatchDims = 6;

  Axis axes[kAxes];
  IndexMap<kMaxBatchDims> images;
  int64_t image_stride_bits = 0;  // the OR of their strides in the input
  Border border;

  THOPS_INLINE int64_t source(int axis, int64_t position) const {
    return source_of(border, axes[axis].size, position);
  }

  // The offset in its image of the row at these positions, or kNoSource.
  THOPS_INLINE int64_t row_offset(int64_t z, int64_t y) const {
    z = source(kZ, z);
    y = source(kY, y);
    return (z | y) < 0 ? kNoSource : z * axes[kZ].stride + y * axes[kY].stride;
  }

  THOPS_INLINE int64_t offset_in_row(int64_t row, int64_t x) const {
    x = source(kX, x);
    return (row | x) < 0 ? kNoSource : row + x * axes[kX].stride;
  }

  THOPS_INLINE int64_t output_offset(int64_t z, int64_t y, int64_t x) const {
    return z * axes[kZ].output_stride + y * axes[kY].output_stride + x * axes[kX].output_stride;
  }

  THOPS_INLINE int64_t window_count() const {
    return int64_t{axes[kZ].window} * axes[kY].window * axes[kX].window;
  }

  // The pixels along an axis that have no copies in the border, and whose windows avoid it.
  THOPS_INLINE Range interior(int axis) const {
    const int depth = axes[axis].window == 1 ? 0 : axes[axis].reach() + 1;
    return {depth, axes[axis].size - depth};
  }

  THOPS_INLINE bool is_interior(int axis, int64_t at) const {
    return at >= interior(axis).begin && at < interior(axis).end;
  }

  int64_t pixels() const { return images.count() * axes[kZ].size * axes[kY].size * axes[kX].size; }

  // One pass of several. Those after the first read an image laid out like the output.
  Stencil pass(AxisSet along, bool is_first) const;
};

inline AxisSet windowed_axes(const Stencil& stencil) {
  AxisSet windowed = 0;
  for (int a = 0; a < kAxes; ++a) windowed |= stencil.axes[a].window > 1 ? 1U << a : 0;
  return windowed;
}

// For a contiguous output, and a tensor with elements. The window covers the last dims. With
// `has_channels`, the dim before those is left to the filter. Empty if there are too many batch
// dims that cannot merge.
std::optional<Stencil> plan_stencil(Layout layout, std::span<const int64_t> window, Border border,
                                    bool has_channels = false);

struct Pixel {
  Offsets image;
  int64_t at[kAxes];
  int64_t output;  // the image's offset included
};

THOPS_INLINE int64_t input_offset(const Stencil& stencil, const Pixel& pixel) {
  return pixel.image.input + pixel.at[kZ] * stencil.axes[kZ].stride +
         pixel.at[kY] * stencil.axes[kY].stride + pixel.at[kX] * stencil.axes[kX].stride;
}

// A functor of pixels may have a faster way for interior ones, if it `has_interior()`:
// `interior<V>(pixel)` takes as many as V has lanes. V is its `Lane`, or on the CPU a vector of
// that.
template <class Functor>
concept HasInterior = requires {
  typename Functor::Lane;
};

template <class V, class Lane>
THOPS_INLINE V load_as(const Lane* lanes) {
  if constexpr (std::is_same_v<V, Lane>) {
    return *lanes;
  } else {
    V vector;
    std::memcpy(&vector, lanes, sizeof vector);
    return vector;
  }
}

// A grid of the pixels of every image. Along each axis it may leave out one run of them.
struct PixelSet {
  int64_t counts[kAxes];
  int64_t gap_starts[kAxes] = {};
  int64_t gaps[kAxes] = {};

  explicit PixelSet(const Stencil& stencil)
      : counts{stencil.axes[kZ].size, stencil.axes[kY].size, stencil.axes[kX].size} {}

  THOPS_INLINE int64_t coordinate(int axis, int64_t index) const {
    return index < gap_starts[axis] ? index : index + gaps[axis];
  }

  THOPS_INLINE int64_t rows(const Stencil& stencil) const {
    return stencil.images.count() * counts[kZ] * counts[kY];
  }

  THOPS_INLINE Pixel row_start(const Stencil& stencil, int64_t row) const {
    const int64_t plane = quotient(row, counts[kY]);
    const int64_t image = quotient(plane, counts[kZ]);
    Pixel start{
        stencil.images.locate(image),
        {coordinate(kZ, plane - image * counts[kZ]), coordinate(kY, row - plane * counts[kY]), 0},
        0};
    start.output = start.image.output + stencil.output_offset(start.at[kZ], start.at[kY], 0);
    return start;
  }

  THOPS_INLINE Pixel in_row(Pixel start, const Stencil& stencil, int64_t index) const {
    start.at[kX] = coordinate(kX, index);
    start.output += start.at[kX] * stencil.axes[kX].output_stride;
    return start;
  }
};

// Calls `visit` with disjoint sets that hold every pixel of which the border has copies.
template <class Visit>
void for_each_edge(const Stencil& stencil, Visit visit) {
  PixelSet inner(stencil);
  for (int axis = 0; axis < kAxes; ++axis) {
    if (stencil.axes[axis].window == 1) continue;
    const int64_t depth = stencil.interior(axis).begin;
    const int64_t middle = inner.counts[axis] - 2 * depth;
    if (middle <= 0) return visit(inner);
    PixelSet edges = inner;
    edges.counts[axis] = 2 * depth;
    edges.gap_starts[axis] = depth;
    edges.gaps[axis] = middle;
    visit(edges);
    inner.counts[axis] = middle;
    inner.gaps[axis] = depth;
  }
}

}  // namespace thops
