#pragma once

#include <vector>

#include "cpu/filters/bands.h"

// Runs a separable filter down a band of one plane: along x into a ring of rows, and from there
// along y. It takes a few rows at a time, so that short ones share the cost of each step.
namespace thops::cpu::THOPS_ISA {

// Steps that share work between rows take them in fours.
inline constexpr int kRowsAtOnce = 4;
inline constexpr int kMaxRowsPerTurn = 32;

// Rows of a buffer or of the output.
template <class T>
struct RowSpan {
  T* first;
  int64_t pitch;

  THOPS_INLINE T* operator[](int64_t row) const { return first + row * pitch; }
};

// What the steps work on at once. A turn has a multiple of these rows, and a band of these columns.
struct SweepGrain {
  int rows = 1;
  int columns = 1;
};

// How a stencil's plane is cut into bands and turns. Its window along z must be 1.
template <class Cell>
struct SweepShape {
  int spacing;
  int width;  // of the widest band
  int rows_per_turn;
  int64_t ring_rows;
  int64_t tallest;  // band

  SweepShape(const Stencil& stencil, int spacing, SweepGrain grain) : spacing(spacing) {
    const auto& [z, y, x] = stencil.axes;
    const int step = grain.rows;
    // A few single rows stay in L1. Otherwise the ring stays in L2, and runs of memory are long.
    const int64_t rows = y.window + 3 * lesser(step, kRowsAtOnce);
    const int64_t bytes =
        rows <= 7 ? (28 << 10) / rows : std::clamp<int64_t>((192 << 10) / rows, 256, 8192);
    const int64_t widest = greater<int64_t>(bytes / sizeof(Cell), int64_t{2} * x.window * spacing);
    width = static_cast<int>(
        round_up(even_part(x.size, widest), greater(2 * kLanes<Cell>, grain.columns)));
    rows_per_turn = static_cast<int>(std::clamp<int64_t>(
        (4 << 10) / (cells(stencil) * sizeof(Cell)) / step * step, step, kMaxRowsPerTurn));
    if (!Rows<Cell>::fit(rows_per_turn, cells(stencil))) rows_per_turn = 1;
    const int64_t in_reach = round_up(2 * y.reach(), rows_per_turn) + rows_per_turn;
    ring_rows = y.window == 1 ? 0
                : stencil.border == Border::Circular
                    ? in_reach
                    : lesser(in_reach, round_up(y.size, rows_per_turn));
    tallest = greater(4096, 8 * y.window);
  }

  int64_t cells(const Stencil& stencil) const { return Band::cells_for(stencil, width, spacing); }

  bool fits(const Stencil& stencil) const {
    return Rows<Cell>::fit(ring_rows + 1, width) &&
           Rows<Cell>::fit(lesser<int64_t>(rows_per_turn, stencil.axes[kY].size), cells(stencil));
  }
};

// `Steps` has the filter's `Cell` type, its `problem()`, the `kSlack` cells that its rows need
// beyond those of any Rows, and these functions:
//
//   load_rows(rows, band, run)     fills the band's cells
//   along_x(rows, target, count, band, next)
//                                  may change `rows`, and write whole vectors past `target`'s rows
//   along_y(window, done, target, count, band, next)
//                                  the same from the rows of the first result's window and those
//                                  after it; `done` results of the band have come before
//   output_rows(band, y, count)    the output, if a last step may write straight to it; or null
//   store_rows(band, y, rows, count)
//                                  if it did not
//   constant_along_x()             optional: what the step along x makes of the constant border
template <class Steps>
class Sweep {
  using Cell = typename Steps::Cell;

 public:
  template <class Problem>
  Sweep(const Problem& problem, const SweepShape<Cell>& shape)
      : steps_(problem, shape),
        stencil_(steps_.problem().stencil),
        shape_(shape),
        band_(shape.spacing),
        loaded_(loaded_rows(), shape.cells(stencil_) + Steps::kSlack,
                stencil_.axes[kX].before * shape.spacing),
        ring_(shape.ring_rows + 1, shape.width + Steps::kSlack),
        results_(y_has_taps() ? greater(shape.rows_per_turn, kRowsAtOnce) : loaded_rows(),
                 shape.width + Steps::kSlack) {}

  void operator()(Offsets image, int64_t z, Range rows, Range columns) {
    band_.image = image;
    band_.z = z;
    for (int64_t x = columns.begin; x < columns.end; x += shape_.width) {
      band_.set_columns(stencil_, x,
                        static_cast<int>(lesser<int64_t>(columns.end - x, shape_.width)));
      for (int64_t y = rows.begin; y < rows.end; y += shape_.tallest) {
        band_.rows = {y, lesser(y + shape_.tallest, rows.end)};
        y_has_taps() ? sweep_band() : sweep_rows_alone();
      }
    }
  }

 private:
  bool y_has_taps() const { return shape_.ring_rows != 0; }

  int64_t loaded_rows() const {
    return lesser<int64_t>(shape_.rows_per_turn, stencil_.axes[kY].size + shape_.ring_rows);
  }

  RowSpan<Cell> span_of(const Rows<Cell>& rows, int64_t first = 0) const {
    return {rows[first], rows.pitch()};
  }

  int rows_in_turn(int64_t y, int64_t end) const {
    return static_cast<int>(lesser<int64_t>(end - y, shape_.rows_per_turn));
  }

  void sweep_along_x(RowRun run, RowSpan<Cell> target) {
    steps_.load_rows(span_of(loaded_), band_, run);
    const auto& problem = steps_.problem();
    const auto& [z, y, x] = stencil_.axes;
    const int64_t next = band_.input_row(stencil_, band_.z, run.y + run.count);
    steps_.along_x(span_of(loaded_), target, run.count, band_,
                   Upcoming(problem.input, next, width_of(problem.dtype), y.stride, x.stride));
  }

  template <class LastStep>
  void write_rows(int64_t y, int count, LastStep last_step) {
    const RowSpan<Cell> output = steps_.output_rows(band_, y, count);
    last_step(output.first != nullptr ? output : span_of(results_));
    if (output.first == nullptr) steps_.store_rows(band_, y, span_of(results_), count);
  }

  void sweep_rows_alone() {
    for (int64_t y = band_.rows.begin; y < band_.rows.end; y += shape_.rows_per_turn) {
      const int count = rows_in_turn(y, band_.rows.end);
      write_rows(y, count, [&](RowSpan<Cell> target) {
        sweep_along_x({band_.z, y, count}, target);
      });
    }
  }

  // The ring holds *lines*: rows of the image, each swept once however often the border repeats it.
  // Only a circular border, whose copies are far apart, has a line for each position.
  Range lines() const {
    const Axis& axis = stencil_.axes[kY];
    if (stencil_.border == Border::Circular)
      return {band_.rows.begin - axis.before, band_.rows.end + axis.after()};
    return {greater<int64_t>(band_.rows.begin - axis.reach(), 0),
            lesser(band_.rows.end + axis.reach(), axis.size)};
  }

  // Each turn's lines then fill a stretch of the ring, after the few that the first turn starts
  // with.
  int64_t first_slot() const {
    const Range all = lines();
    if (all.end - all.begin <= shape_.ring_rows) return 0;
    const int64_t early = band_.rows.begin + stencil_.axes[kY].reach() - all.begin;
    return round_up(early, shape_.rows_per_turn) - early;
  }

  // Finds the line of each position that the band's windows have, and of a few more.
  void find_windows() {
    if (band_.rows.begin == found_rows_.begin && band_.rows.end == found_rows_.end) return;
    found_rows_ = band_.rows;
    const Axis& axis = stencil_.axes[kY];
    const int64_t count = band_.rows.end - band_.rows.begin + axis.window - 1;
    const int64_t first_line = lines().begin - first_slot();
    windows_.assign(count + kRowsAtOnce, constant_row());
    for (int64_t i = 0; i < count; ++i) {
      const int64_t position = band_.rows.begin - axis.before + i;
      const bool is_circular = stencil_.border == Border::Circular;
      const int64_t line = is_circular ? position : stencil_.source(kY, position);
      if (is_circular || line != kNoSource)
        windows_[i] = ring_[static_cast<uint32_t>(line - first_line) %
                            static_cast<uint32_t>(shape_.ring_rows)];
    }
  }

  Cell* constant_row() const { return ring_[shape_.ring_rows]; }

  void sweep_band() {
    const Axis& axis = stencil_.axes[kY];
    find_windows();
    if (stencil_.border == Border::Constant && constant_width_ < band_.width) {
      if constexpr (requires { steps_.constant_along_x(); }) {
        std::fill_n(constant_row(), band_.width, steps_.constant_along_x());
      } else {
        sweep_along_x({band_.z, -1}, span_of(ring_, shape_.ring_rows));
      }
      constant_width_ = band_.width;
    }
    const Range all = lines();
    int64_t line = all.begin;
    int64_t slot = first_slot();
    for (int64_t y = band_.rows.begin; y < band_.rows.end; y += shape_.rows_per_turn) {
      const int count = rows_in_turn(y, band_.rows.end);
      while (line < lesser(y + count + axis.reach(), all.end)) {
        const int64_t room = shape_.rows_per_turn - (line == all.begin ? slot : 0);
        const int added = rows_in_turn(line, lesser(line + room, all.end));
        sweep_along_x({band_.z, line, added}, span_of(ring_, slot));
        line += added;
        slot = slot + added == shape_.ring_rows ? 0 : slot + added;
      }
      const Upcoming next(steps_.problem().output, band_.output_row(stencil_, y + count),
                          width_of(steps_.problem().output_dtype), axis.output_stride);
      write_rows(y, count, [&](RowSpan<Cell> target) {
        const int64_t done = y - band_.rows.begin;
        steps_.along_y(windows_.data() + done, done, target, count, band_, next);
      });
    }
  }

  Steps steps_;
  const Stencil& stencil_;
  SweepShape<Cell> shape_;
  Band band_;
  Rows<Cell> loaded_;
  Rows<Cell> ring_;  // and then the constant border, swept along x
  Rows<Cell> results_;
  std::vector<const Cell*> windows_;
  Range found_rows_{};
  int constant_width_ = 0;
};

// Calls visit(column) on the vectors of a row, up to the end of a cache line, and fetches each line
// of that row of `next`.
template <class Cell, class Visit>
THOPS_INLINE void along_row(int row, int width, Upcoming next, Visit visit) {
  constexpr int kVectors = kCacheLineBytes / kVectorBytes;
  for (int64_t column = 0; column < width; column += kVectors * kLanes<Cell>) {
    next.fetch(row, column);
    unroll<kVectors>([&](auto i) THOPS_INLINE_LAMBDA { visit(column + i * kLanes<Cell>); });
  }
}

template <class Cell>
THOPS_INLINE void fetch_block(Upcoming next, int row, int column) {
  unroll<kRowsAtOnce>([&](auto i) THOPS_INLINE_LAMBDA {
    next.fetch(row + i, column);
    if constexpr (2 * kVectorBytes > kCacheLineBytes) next.fetch(row + i, column + kLanes<Cell>);
  });
}

// Calls visit(row, column) on blocks of kRowsAtOnce rows by two vectors, and fetches those of
// `next`. The last of a row is moved back to end with it, if the row is that long.
template <class Cell, class Visit>
THOPS_INLINE void for_each_block(int rows, int width, Upcoming next, Visit visit) {
  constexpr int kPair = 2 * kLanes<Cell>;
  const int last = greater(width - kPair, 0);
  for (int row = 0; row < rows; row += kRowsAtOnce) {
    for (int start = 0; start < width; start += kPair) {
      const int column = lesser(start, last);
      fetch_block<Cell>(next, row, column);
      visit(row, column);
    }
  }
}

}  // namespace thops::cpu::THOPS_ISA
