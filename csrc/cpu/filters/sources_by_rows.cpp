// Where each result came from, for any rank: a vector of results is compared with each tap of their
// windows. A result is a bit copy of its source, so no keys are needed.
#include <vector>

#include "cpu/filters/key_rows.h"
#include "cpu/filters/plane_view.h"
#include "cpu/filters/strategies.h"

namespace thops::cpu::THOPS_ISA {
namespace {

// A tap is numbered by its row of the window, and below that by its column.
int column_bits(const Stencil& stencil) {
  return ceil_log2(stencil.axes[kX].window);
}

template <class Bits>
class SourceWorker {
 public:
  SourceWorker(const SourcesProblem& problem, int width, int spacing)
      : problem_(problem),
        stencil_(problem.stencil),
        ring_(stencil_, stencil_.axes[kZ].window, width, spacing),
        found_(2, width),
        columns_(Band::cells_for(stencil_, width, spacing)),
        rows_(int64_t{stencil_.axes[kZ].window} * stencil_.axes[kY].window),
        row_offsets_(rows_.size()) {}

  void operator()(const Band& band) {
    const Axis(&axes)[kAxes] = stencil_.axes;
    for (int cell = 0; cell < band.cells; ++cell)
      columns_[cell] = or_far(band.source_of_cell(stencil_, cell), 1);
    const auto load = [&](Bits* row, int64_t plane, int64_t y) {
      load_converted(row, 0, stencil_, static_cast<const Bits*>(problem_.input), band.image.input,
                     band, {band.z - axes[kZ].before + plane, y},
                     static_cast<Bits>(problem_.value_bits), copy_run<Bits>);
    };
    ring_.slide(band, load, [&](int64_t y) {
      for (int plane = 0, row = 0; plane < axes[kZ].window; ++plane) {
        for (int tap = 0; tap < axes[kY].window; ++tap, ++row) {
          rows_[row] = ring_.row(plane, tap);
          row_offsets_[row] = offset_along(kZ, band.z, plane) + offset_along(kY, y, tap);
        }
      }
      const int64_t first = band.output_row(stencil_, y);
      copy_run(static_cast<const Bits*>(problem_.output) + first, band.width, found_[0]);
      find_taps(band.width, band.spacing);
      write_distances(problem_.sources + first, first - band.image.output, band.width,
                      band.spacing);
    });
  }

 private:
  // Stands for the constant. The sum of the offsets along all axes is then negative.
  static int64_t or_far(int64_t source, int64_t stride) {
    return source == kNoSource ? INT64_MIN / 4 : source * stride;
  }

  int64_t offset_along(int a, int64_t at, int tap) const {
    const Axis& axis = stencil_.axes[a];
    return or_far(stencil_.source(a, at - axis.before + tap), axis.output_stride);
  }

  // Going backwards leaves the first.
  void find_taps(int width, int64_t spacing) const {
    using V = Vector<Bits>;
    const int shift = column_bits(stencil_);
    const int window = stencil_.axes[kX].window;
    for (int x = 0; x < width; x += kGroupLanes<Bits>) {
      V results[kGroupVectors];
      V taps[kGroupVectors] = {};
      unroll<kGroupVectors>(
          [&](auto v) THOPS_INLINE_LAMBDA { results[v] = load(found_[0] + x + v * kLanes<Bits>); });
      for (auto row = static_cast<int>(rows_.size()) - 1; row >= 0; --row) {
        const Bits* const cells = rows_[row] + x;
        V tap = broadcast(static_cast<Bits>((row << shift) + window - 1));
        for (int column = window - 1; column >= 0; --column, tap -= 1) {
          unroll<kGroupVectors>([&](auto v) THOPS_INLINE_LAMBDA {
            taps[v] =
                load(cells + column * spacing + v * kLanes<Bits>) == results[v] ? tap : taps[v];
          });
        }
      }
      unroll<kGroupVectors>(
          [&](auto v) THOPS_INLINE_LAMBDA { store(found_[1] + x + v * kLanes<Bits>, taps[v]); });
    }
  }

  // `own` is the offset of the first result in its image.
  void write_distances(int64_t* sources, int64_t own, int width, int64_t spacing) const {
    const int shift = column_bits(stencil_);
    const Bits* const taps = found_[1];
    const int64_t* const rows = row_offsets_.data();
    const int64_t* const columns = columns_.data();
    for (int x = 0; x < width; ++x) {
      const int64_t source =
          rows[taps[x] >> shift] + columns[x + (taps[x] & ((1 << shift) - 1)) * spacing];
      sources[x] = source < 0 ? kFromConstant : source - own - x;
    }
  }

  const SourcesProblem& problem_;
  const Stencil& stencil_;
  WindowRing<Bits> ring_;
  Rows<Bits> found_;  // a row of results, and their taps
  Buffer<int64_t> columns_;
  std::vector<const Bits*> rows_;
  std::vector<int64_t> row_offsets_;
};

}  // namespace

bool sources_by_rows(const SourcesProblem& given) {
  const PlaneView view = PlaneView::with_long_rows(given.stencil);
  SourcesProblem problem = given;
  problem.stencil = view.stencil;
  return with_key_type(problem.dtype, [&]<class Bits>(Bits) {
    if constexpr (sizeof(Bits) > 1) {
      const Stencil& stencil = problem.stencil;
      const int64_t rows = int64_t{stencil.axes[kZ].window} * stencil.axes[kY].window;
      const int width = band_width<Bits>(stencil, rows);
      if (!WindowRing<Bits>::fits(stencil, stencil.axes[kZ].window, width, view.spacing) ||
          (rows << column_bits(stencil)) - 1 > kMaxKey<Bits>) {
        return false;
      }
      for_each_band(stencil, width, view.spacing, stencil.window_count(),
                    [&] { return SourceWorker<Bits>(problem, width, view.spacing); });
    }
    return sizeof(Bits) > 1;
  });
}

}  // namespace thops::cpu::THOPS_ISA
