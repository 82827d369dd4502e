#pragma once

#include <utility>

#include "core/filters/stencil.h"

namespace thops::cpu::THOPS_ISA {

// A stencil with a window along two axes at most, seen so that its rows are long.
class PlaneView {
 public:
  Stencil stencil;
  int spacing = 1;

  // `skips_x` says that the filter does nothing along x.
  PlaneView(const Stencil& given, bool skips_x) : stencil(given) {
    auto& [z, y, x] = stencil.axes;
    if (x.size == 1) x.stride = y.stride;
    const bool rows_touch = skips_x && y.stride == x.size * x.stride && y.output_stride == x.size;
    // Along y, that pays only for a few channels, whose rows would leave most lanes empty.
    constexpr int64_t kMostChannels = 16;
    is_turned_ = z.window > 1;
    joins_rows_ = rows_touch &&
                  (y.window == 1 ? is_turned_ || x.size <= kMostChannels : x.size <= kMostChannels);
    row_length_ = x.size;
    if (joins_rows_) {
      if (y.window > 1) spacing = static_cast<int>(x.size);
      x = {x.size * y.size, x.stride, 1, y.window, y.before};
      y = std::exchange(z, Axis{});
    } else if (is_turned_) {
      std::swap(z, y);
    }
  }

  // For a filter that takes whole windows, along any axes. It only joins rows, and turns nothing.
  static PlaneView with_long_rows(const Stencil& given) {
    PlaneView view(given, given.axes[kX].window == 1);
    if (!view.joins_rows_) view.stencil = given;
    return view;
  }

  static PlaneView unchanged(const Stencil& given) {
    PlaneView view(given, false);
    view.stencil = given;
    return view;
  }

  // Whether the window along y has become one along x.
  bool joins_rows() const { return joins_rows_; }

  // The planes and rows are those of the given stencil.
  template <class Sweeper>
  void sweep(Sweeper& sweeper, Offsets image, Range planes, Range rows) const {
    if (joins_rows_)
      return sweeper(image, 0, planes, {rows.begin * row_length_, rows.end * row_length_});
    if (is_turned_) std::swap(planes, rows);
    for (int64_t z = planes.begin; z < planes.end; ++z) sweeper(image, z, rows, {0, row_length_});
  }

 private:
  bool is_turned_;
  bool joins_rows_;
  int64_t row_length_;
};

}  // namespace thops::cpu::THOPS_ISA
