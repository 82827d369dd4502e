#pragma once

#include <algorithm>
#include <utility>

#include "core/filters/stencil.h"
#include "cpu/primitives/simd.h"

namespace thops::cpu::THOPS_ISA {

// Some rows and columns of one plane. A row is loaded as *cells*: its columns, with the halo that
// their windows need.
class Band {
 public:
  // The most cells of border that are copied from the cells that are loaded anyway.
  static constexpr int kMaxCopies = 320;
  // Fewer that follow one another are copied one by one.
  static constexpr int kShortestRun = 8;

  Offsets image{};
  int64_t z = 0;
  Range rows{};

  int64_t x = 0;
  int width = 0;
  // Columns between the taps of a window. It is over 1 where pixels of several channels lie in a
  // row.
  int spacing;
  int64_t first_column = 0;  // of the cells
  int cells = 0;
  Range inside{};  // the cells that are in the image
  struct Copy {
    int32_t to;
    int32_t from;
  } copies[kMaxCopies];
  int copy_count = 0;
  struct Run : Copy {
    int32_t step;  // of its sources: -1, 0 or 1
    int32_t length;
  } runs[kMaxCopies / kShortestRun];
  int run_count = 0;
  bool has_only_copies = true;  // in its border

  explicit Band(int spacing = 1) : spacing(spacing) {}

  void set_columns(const Stencil& stencil, int64_t new_x, int new_width) {
    if (new_x == x && new_width == width) return;
    const Axis& axis = stencil.axes[kX];
    x = new_x;
    width = new_width;
    first_column = x - int64_t{axis.before} * spacing;
    cells = static_cast<int>(cells_for(stencil, width, spacing));
    inside = {greater<int64_t>(-first_column, 0), lesser<int64_t>(axis.size - first_column, cells)};
    copy_count = 0;
    has_only_copies = cells - (inside.end - inside.begin) <= kMaxCopies;
    for (const Range border : {Range{0, inside.begin}, Range{inside.end, cells}}) {
      for (int64_t cell = border.begin; cell < border.end && has_only_copies; ++cell) {
        const int64_t source = source_of_cell(stencil, cell);
        const int64_t from = source - first_column;
        has_only_copies = source != kNoSource && from >= inside.begin && from < inside.end;
        copies[copy_count++] = {static_cast<int32_t>(cell), static_cast<int32_t>(from)};
      }
    }
    if (has_only_copies) find_runs();
  }

  static int64_t cells_for(const Stencil& stencil, int64_t width, int spacing) {
    return width + int64_t{stencil.axes[kX].window - 1} * spacing;
  }

  // A column of the image, or kNoSource.
  int64_t source_of_cell(const Stencil& stencil, int64_t cell) const {
    const int64_t column = first_column + cell;
    if (cell >= inside.begin && cell < inside.end) return column;
    if (spacing == 1) return stencil.source(kX, column);
    const int64_t channel = (column % spacing + spacing) % spacing;
    const int64_t pixel =
        source_of(stencil.border, stencil.axes[kX].size / spacing, (column - channel) / spacing);
    return pixel == kNoSource ? kNoSource : pixel * spacing + channel;
  }

  // For a prefetch: positions outside the image are not mapped to their sources.
  int64_t input_row(const Stencil& stencil, int64_t plane, int64_t y) const {
    const auto& [along_z, along_y, along_x] = stencil.axes;
    return image.input + plane * along_z.stride + y * along_y.stride + x * along_x.stride;
  }

  int64_t output_row(const Stencil& stencil, int64_t y) const {
    return image.output + stencil.output_offset(z, y, x);
  }

 private:
  // Takes them out of `copies`.
  void find_runs() {
    const int count = std::exchange(copy_count, 0);
    run_count = 0;
    for (int i = 0; i < count;) {
      const int step = i + 1 < count ? std::clamp(copies[i + 1].from - copies[i].from, -1, 1) : 0;
      int length = 1;
      while (i + length < count && copies[i + length].to == copies[i].to + length &&
             copies[i + length].from == copies[i].from + length * step) {
        ++length;
      }
      if (length < kShortestRun) {
        copies[copy_count++] = copies[i++];
      } else {
        runs[run_count++] = {copies[i], step, length};
        i += length;
      }
    }
  }
};

}  // namespace thops::cpu::THOPS_ISA
