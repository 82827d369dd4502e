// Short rows of floats are scanned a vector's worth at a time, one in each lane.
#include <algorithm>
#include <atomic>

#include "cpu/scans/cells.h"
#include "cpu/scans/doubles.h"
#include "cpu/scans/parts.h"
#include "cpu/scans/strategies.h"

namespace thops::cpu::THOPS_ISA {
namespace {

constexpr int kUsualBatch = 512;

// Reads and writes up to a cell past the last row. Calls before_run(first step, steps).
// Returns whether the results are right.
template <class Cell, bool Multiplies, class BeforeRun>
bool scan_tile(const Cell* cells, int length, bool is_exclusive, Cell* results,
               BeforeRun before_run) {
  const auto combine = [](Doubles<Cell> a, Doubles<Cell> b)
                           THOPS_INLINE_LAMBDA { return Multiplies ? a * b : a + b; };
  const auto identity = Doubles<Cell>::all(Multiplies);
  Vector<Cell> columns[1 + kLongestScannedInLane];
  columns[0] = identity.cells();
  Doubles<Cell> base = identity;
  ProductBounds bounds;
  for (int first = 0; first < length; first += kScanRadix) {
    before_run(first, lesser(length - first, kScanRadix));
    Doubles<Cell> prefix = identity;
    for_each_column(cells, length, first, lesser(first + kScanRadix, length),
                    [&](int step, Doubles<Cell> column) THOPS_INLINE_LAMBDA {
                      if (Multiplies) bounds.take(column.parts[0]);
                      prefix = combine(prefix, column);
                      columns[1 + step] = combine(base, prefix).cells();
                    });
    base = combine(base, prefix);
  }
  store_lanes_as_rows(columns + !is_exclusive, length, results);
  return bounds.hold();
}

template <class Cell, bool Multiplies>
bool scan_batches(const ScanProblem& problem, int64_t begin, int64_t end) {
  constexpr int kWidth = kLanes<Cell>;
  constexpr int kRoom = greater(kUsualBatch, kWidth * kLongestScannedInLane) + kCellLanes<Cell>;
  const auto length = static_cast<int>(problem.input.plan.length);
  const int tile = kWidth * length;
  const int usual = greater(kUsualBatch / tile, 1) * tile;
  alignas(kVectorBytes) Cell loaded[kRoom];
  alignas(kVectorBytes) Cell scanned[kRoom];
  std::fill_n(loaded + usual, kCellLanes<Cell>, 0);
  for (int64_t first = begin * length, stop = end * length; first < stop; first += usual) {
    const auto count = static_cast<int>(lesser<int64_t>(stop - first, usual));
    const Stretch batch =
        problem.is_reversed ? Stretch{first + count - 1, -1, count} : Stretch{first, 1, count};
    const Cell* cells = load_cells(problem.input, batch, loaded);
    Cell* results = place_for_cells(problem.output, problem.output_dtype, batch, scanned);
    // What follows the last row is not this thread's to touch.
    if (first + usual + kCellLanes < Cell >> stop) {
      if (cells != loaded) std::copy_n(cells, count, loaded);
      std::fill(loaded + count, loaded + usual, 0);
      cells = loaded;
      results = scanned;
    }
    for (int start = 0; start < count; start += tile) {
      // The next batch is fetched a little at a time.
      const auto fetch = [&](int step, int steps) THOPS_INLINE_LAMBDA {
        const Stretch later{first + usual + start + step * kWidth, 1, steps * kWidth};
        fetch_ahead(problem.input.data, problem.input.dtype, later);
        fetch_ahead(problem.output, problem.output_dtype, later);
      };
      if (!scan_tile<Cell, Multiplies>(cells + start, length, problem.is_exclusive, results + start,
                                       fetch))
        return false;
    }
    store_cells(problem.output, problem.output_dtype, batch, results);
  }
  return true;
}

}  // namespace

bool scan_by_lanes(const ScanProblem& problem) {
  const SlicePlan& plan = problem.input.plan;
  const auto scan_range =
      problem.kind == ScanKind::Sum ? scan_batches<float, false> : scan_batches<double, true>;
  std::atomic<bool> is_right = true;
  parallel_for(plan.slices, grain_for(plan.length, kScannedPerThread),
               [&](int64_t begin, int64_t end) {
                 if (!scan_range(problem, begin, end)) is_right = false;
               });
  return is_right;
}

}  // namespace thops::cpu::THOPS_ISA
