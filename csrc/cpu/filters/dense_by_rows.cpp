// Four rows of results at a time. Each column of the window slides down them, so that a row that is
// loaded serves all four.
#include <vector>

#include "cpu/filters/plane_view.h"
#include "cpu/filters/strategies.h"
#include "cpu/filters/weighted_block.h"

namespace thops::cpu::THOPS_ISA {
namespace {

// The weights of a dense filter that are not zero, in the order of its sum.
template <class Work>
struct DenseTaps {
  // Some that follow one another down a column of cells.
  struct Run {
    int plane;
    int row;
    int cell;
    int length;
  };

  std::vector<Work> weights;
  std::vector<Run> runs;

  DenseTaps(const LinearProblem& problem, const PlaneView& view) {
    const auto& [along_z, along_y, along_x] = problem.stencil.axes;
    for (int z = 0; z < along_z.window; ++z) {
      for (int x = 0; x < along_x.window; ++x) {
        for (int y = 0; y < along_y.window; ++y) {
          const Work weight =
              problem.weights_of<Work>(0)[(z * along_y.window + y) * along_x.window + x];
          if (weight == 0) continue;
          weights.push_back(weight);
          add(view.joins_rows() ? Run{0, z, y * view.spacing, 1} : Run{z, y, x, 1});
        }
      }
    }
  }

 private:
  void add(Run tap) {
    const bool continues = !runs.empty() && runs.back().plane == tap.plane &&
                           runs.back().cell == tap.cell &&
                           runs.back().row + runs.back().length == tap.row;
    continues ? void(++runs.back().length) : runs.push_back(tap);
  }
};

// Rows share nothing under a window of one, and a signal may be alone. Each is cut into four
// instead.
int rows_per_turn(const Stencil& stencil) {
  return stencil.axes[kY].window == 1 ? 1 : kRowsAtOnce;
}

template <class Work>
class DenseWorker {
  static constexpr int kPair = 2 * kLanes<Work>;

 public:
  DenseWorker(const LinearProblem& problem, const DenseTaps<Work>& taps, int width, int spacing)
      : problem_(problem),
        stencil_(problem.stencil),
        taps_(taps),
        turn_(rows_per_turn(stencil_)),
        ring_(stencil_, stencil_.axes[kZ].window, width, spacing, turn_ - 1),
        results_(turn_, width),
        rows_(taps.weights.size() + (kRowsAtOnce - 1) * taps.runs.size()) {}

  void operator()(const Band& band) {
    const int64_t first_z = band.z - stencil_.axes[kZ].before;
    const auto load = [&](Work* row, int64_t plane, int64_t y) {
      load_numbers(row, 0, problem_, band.image.input, band, {first_z + plane, y},
                   static_cast<Work>(problem_.value));
      if (problem_.hazards.kind != Hazards::Kind::None)
        watch_for_hazards(problem_.hazards, row, band.cells);
    };
    int waiting = 0;
    ring_.slide(band, load, [&](int64_t y) {
      if (++waiting < turn_ && y + 1 < band.rows.end) return;
      filter_rows(band, y + 1 - waiting, waiting);
      waiting = 0;
    });
  }

 private:
  void filter_rows(const Band& band, int64_t y, int count) {
    const bool is_cut = turn_ == 1;
    const int width =
        is_cut ? static_cast<int>(round_up(ceil_div(band.width, kRowsAtOnce), kPair)) : band.width;
    find_rows(count, width);
    const int64_t offset = band.output_row(stencil_, y);
    const int64_t stride = stencil_.axes[kY].output_stride;
    const bool is_direct = problem_.output_dtype == kWorkDType<Work> &&
                           (is_cut ? kRowsAtOnce * width == band.width : width >= kPair);
    Work* const target = is_direct ? static_cast<Work*>(problem_.output) + offset : results_[0];
    const int64_t pitch = is_cut ? width : (is_direct ? stride : results_.pitch());

    const auto& [along_z, along_y, along_x] = stencil_.axes;
    const int64_t next_row =
        stencil_.row_offset(band.z + along_z.after(), y + count + along_y.after());
    const Upcoming input(problem_.input, band.image.input + next_row + band.x * along_x.stride,
                         width_of(problem_.dtype), is_cut ? width * along_x.stride : along_y.stride,
                         along_x.stride);
    const Upcoming output(problem_.output, offset + count * stride, width_of(problem_.output_dtype),
                          is_cut ? width : stride);
    sum_blocks({target, pitch}, is_cut ? kRowsAtOnce : count, width, input, output);
    if (!is_direct) store_numbers(problem_, offset, stride, target, pitch, count, band.width);
  }

  // For each run, the rows of its first result, and one more for each other result.
  void find_rows(int count, int quarter) {
    const Work** next = rows_.data();
    const int last = stencil_.axes[kY].window + turn_ - 2;
    for (const auto& [plane, top, cell, length] : taps_.runs) {
      for (int i = 0; i < length + kRowsAtOnce - 1; ++i) {
        const int row = lesser(turn_ - count + top + i, last);
        *next++ = ring_.row(plane, row) + cell + (turn_ == 1 ? i * quarter : 0);
      }
    }
  }

  __attribute__((noinline)) void sum_blocks(RowSpan<Work> target, int count, int width,
                                            Upcoming input, Upcoming output) const {
    const auto divisor = static_cast<Work>(problem_.divisor);
    for_each_block<Work>(count, width, input, [&](int, int x) THOPS_INLINE_LAMBDA {
      fetch_block<Work>(output, 0, x);
      WeightedBlock<Work> block;
      const Work* const* rows = rows_.data();
      const Work* weights = taps_.weights.data();
      for (const auto& run : taps_.runs) {
        block.add_down(rows, x, weights, run.length);
        rows += run.length + kRowsAtOnce - 1;
        weights += run.length;
      }
      block.divide(divisor);
      block.store_to(target, 0, x, count);
    });
  }

  const LinearProblem& problem_;
  const Stencil& stencil_;
  const DenseTaps<Work>& taps_;
  int turn_;
  WindowRing<Work> ring_;
  Rows<Work> results_;
  std::vector<const Work*> rows_;
};

template <class Work>
bool filter_dense(const LinearProblem& given) {
  const PlaneView view = PlaneView::with_long_rows(given.stencil);
  LinearProblem problem = given;
  problem.stencil = view.stencil;
  const Stencil& stencil = problem.stencil;
  const int planes = stencil.axes[kZ].window;
  const int earlier = rows_per_turn(stencil) - 1;
  const int64_t rows = int64_t{planes} * (stencil.axes[kY].window + earlier);
  const auto width = static_cast<int>(
      round_up(band_width<Work>(stencil, rows), earlier == 0 ? kRowsAtOnce * 2 * kLanes<Work> : 1));
  if (!WindowRing<Work>::fits(stencil, planes, width, view.spacing, earlier)) return false;
  const DenseTaps<Work> taps(given, view);
  for_each_band(stencil, width, view.spacing, stencil.window_count(),
                [&] { return DenseWorker<Work>(problem, taps, width, view.spacing); });
  return true;
}

}  // namespace

bool dense_by_rows(const LinearProblem& problem) {
  return problem.works_in_double ? filter_dense<double>(problem) : filter_dense<float>(problem);
}

}  // namespace thops::cpu::THOPS_ISA
