#pragma once

#include "core/filters/rank.h"
#include "core/filters/tile_shape.h"

// Large windows: a tile, with its halo, is radix-sorted once. A window's result is then a place in
// that order, a few steps from its neighbour's. Moving on costs one face of the window, and not its
// volume.
namespace thops::cpu::THOPS_ISA {

// Packs the coordinates within a tile into a word, with a clear bit above each. One subtraction
// then compares all three.
class TileCoordinates {
 public:
  int extents[kAxes];  // with the halo
  int windows[kAxes];

  TileCoordinates(const Stencil& stencil, const int (&outputs)[kAxes]) {
    for (int a = kX, shift = 0; a >= kZ; --a) {
      windows[a] = stencil.axes[a].window;
      extents[a] = outputs[a] + windows[a] - 1;
      shifts_[a] = shift;
      bits_[a] = ceil_log2(extents[a]);
      shift += bits_[a] + 1;
      guards_ |= uint32_t{1} << (shift - 1);
    }
  }

  static constexpr int64_t kMaxCount = 1 << 26;  // leaves room for the rounding and the clear bits

  THOPS_INLINE int count() const { return extents[kZ] * extents[kY] * extents[kX]; }

  THOPS_INLINE uint32_t pack(uint32_t z, uint32_t y, uint32_t x) const {
    return z << shifts_[kZ] | y << shifts_[kY] | x;
  }

  THOPS_INLINE int unpack(uint32_t packed, int axis) const {
    return static_cast<int>(packed >> shifts_[axis] & ((1U << bits_[axis]) - 1));
  }

  THOPS_INLINE bool is_between(uint32_t packed, uint32_t first, uint32_t last) const {
    return (((packed - first) | (last - packed)) & guards_) == 0;
  }

  // In the array of places, a face of a window is a few contiguous runs.
  THOPS_INLINE int cell(int z, int y, int x) const {
    return (x * extents[kZ] + z) * extents[kY] + y;
  }

  THOPS_INLINE int cell(uint32_t packed) const {
    return cell(unpack(packed, kZ), unpack(packed, kY), unpack(packed, kX));
  }

 private:
  int shifts_[kAxes];
  int bits_[kAxes];
  uint32_t guards_ = 0;
};

template <class Place>
struct SortedTile {
  const TileCoordinates& tile;
  const uint32_t* coordinates;  // by place in the order; ties are in row-major order
  const Place* places;          // by cell
  int first_nan;                // a place; the tile's count if it has none

  // Calls emit(x, place) for the windows from `begin` to `end` of a row, with -1 for a NaN result.
  template <class Emit>
  THOPS_INLINE void walk(const WindowRank& rule, int z, int y, int begin, int end,
                         Emit emit) const {
    const int width = tile.windows[kX];
    const bool has_nan = first_nan < tile.count();
    // The mean place is near the median on smooth and on noisy images alike.
    int64_t sum = 0;
    for (int x = begin; x < begin + width; ++x) {
      for_face(z, y, x, [&](int place) THOPS_INLINE_LAMBDA { sum += place; });
    }
    int pivot = static_cast<int>(sum / rule.count);
    int below = 0;
    int numbers = has_nan ? 0 : static_cast<int>(rule.count);
    const auto count_face = [&](int x, int sign) THOPS_INLINE_LAMBDA {
      below += sign * count_below(z, y, x, pivot);
      if (has_nan) numbers += sign * count_below(z, y, x, first_nan);
    };
    for (int x = begin; x < begin + width - 1; ++x) count_face(x, 1);

    uint32_t first = tile.pack(z, y, begin);
    uint32_t last = first + tile.pack(tile.windows[kZ] - 1, tile.windows[kY] - 1, width - 1);
    for (int x = begin; x < end; ++x, ++first, ++last) {
      count_face(x + width - 1, 1);
      const bool is_nan = rule.gives_nan(rule.count - numbers);
      if (!is_nan) {
        const int rank = rule.rank_among<int>(numbers);
        if (below > rank) {
          while (below > rank) below -= tile.is_between(coordinates[--pivot], first, last);
        } else {
          while (below <= rank) below += tile.is_between(coordinates[pivot++], first, last);
          --below, --pivot;
        }
      }
      emit(x, is_nan ? -1 : pivot);
      count_face(x, -1);
    }
  }

 private:
  template <class Visit>
  THOPS_INLINE void for_face(int z, int y, int x, Visit visit) const {
    for (int plane = 0; plane < tile.windows[kZ]; ++plane) {
      const Place* run = places + tile.cell(z + plane, y, x);
      for (int row = 0; row < tile.windows[kY]; ++row) visit(run[row]);
    }
  }

  THOPS_INLINE int count_below(int z, int y, int x, int limit) const {
    int count = 0;
    for_face(z, y, x, [&](int place) THOPS_INLINE_LAMBDA { count += place < limit; });
    return count;
  }
};

}  // namespace thops::cpu::THOPS_ISA
