// Where each minimum or maximum came from, at the cost of the filter on wide keys. A cell has its
// key in the high half, and its pixel's offset in the low one.
#include "cpu/filters/key_rows.h"
#include "cpu/filters/ordered_passes.h"
#include "cpu/filters/strategies.h"
#include "cpu/filters/winner_steps.h"

namespace thops::cpu::THOPS_ISA {
namespace {

// Offsets are kept modulo 2^31, which tells apart those that one window has.
constexpr int64_t kOffsetBits = INT32_MAX;
constexpr int64_t kIsConstant = kOffsetBits + 1;
constexpr int64_t kLowHalf = UINT32_MAX;

struct SourceSearch : RankProblem {
  DType output_dtype;
  bool is_reversed;
  bool is_first_pass = true;
  bool is_last_pass = false;
};

struct FirstGreatest {
  template <class V>
  THOPS_INLINE static V of(V earlier, V later) {
    return later > (earlier | kLowHalf) ? later : earlier;
  }
};

template <class Key>
class SourceSteps : public WinnerSteps<int64_t, FirstGreatest, SourceSearch> {
  using Base = WinnerSteps<int64_t, FirstGreatest, SourceSearch>;

 public:
  SourceSteps(const SourceSearch& problem, const SweepShape<int64_t>& shape)
      : Base(problem, shape),
        codec_(problem, problem.is_reversed),
        keys_(1, shape.cells(problem.stencil)),
        columns_(shape.cells(problem.stencil)) {}

  void load_rows(RowSpan<int64_t> rows, const Band& band, RowRun run) {
    if (!problem_.is_first_pass) return load_cells(rows, band, run);
    const Stencil& stencil = problem_.stencil;
    find_columns(band);
    const Key* const keys = keys_[0];
    const uint32_t* const columns = columns_.data();
    for (int row = 0; row < run.count; ++row) {
      load_keys(keys_[0], 0, problem_, codec_, band, {run.z, run.y + row});
      const int64_t y = stencil.source(kY, run.y + row);
      const auto start = static_cast<uint32_t>(stencil.output_offset(run.z, y, 0));
      const uint32_t flag = y == kNoSource ? kIsConstant : 0;
      int64_t* const cells = rows[row];
#pragma omp simd
      for (int i = 0; i < band.cells; ++i) {
        const uint32_t low =
            ((start + columns[i]) & kOffsetBits) | (columns[i] & kIsConstant) | flag;
        cells[i] = int64_t{keys[i]} << 32 | low;
      }
    }
  }

  void store_rows(const Band& band, int64_t y, RowSpan<int64_t> rows, int count) const {
    const int width = band.width;
    for (int row = 0; row < count; ++row) {
      const int64_t* const cells = rows[row];
      const int64_t own = problem_.stencil.output_offset(band.z, y + row, band.x);
      int64_t* const sources = static_cast<int64_t*>(problem_.output) + band.image.output + own;
      if (!problem_.is_last_pass) {
        std::copy_n(cells, width, sources);
        continue;
      }
#pragma omp simd
      for (int x = 0; x < width; ++x) {
        const uint32_t doubled = static_cast<uint32_t>(cells[x] - own - x) << 1;
        sources[x] =
            (cells[x] & kIsConstant) != 0 ? kFromConstant : static_cast<int32_t>(doubled) >> 1;
      }
    }
  }

 private:
  void load_cells(RowSpan<int64_t> rows, const Band& band, RowRun run) const {
    load_converted(rows.first, rows.pitch, problem_.stencil,
                   static_cast<const int64_t*>(problem_.input), band.image.input, band, run,
                   int64_t{codec_.constant()} << 32 | kIsConstant, copy_run<int64_t>);
  }

  void find_columns(const Band& band) {
    if (band.x == found_.begin && band.x + band.width == found_.end) return;
    found_ = {band.x, band.x + band.width};
    for (int cell = 0; cell < band.cells; ++cell) {
      const int64_t column = band.source_of_cell(problem_.stencil, cell);
      columns_[cell] = column == kNoSource ? kIsConstant : column & kOffsetBits;
    }
  }

  WindowCodec<Key> codec_;
  Rows<Key> keys_;
  Buffer<uint32_t> columns_;  // the low halves of a row's cells, without the row's own offset
  Range found_{};
};

}  // namespace

bool fits_source_sweep(const SourcesProblem& problem) {
  const int width = width_of(problem.dtype);
  return problem.extreme != 0 && (width == 2 || width == 4) &&
         farthest_source(problem.stencil) <= kOffsetBits / 2;
}

void sources_by_sweep(const SourcesProblem& problem) {
  SourceSearch search{problem, DType::Int64, problem.extreme < 0};
  search.output = problem.sources;
  if (width_of(problem.dtype) == 2) return run_ordered_passes<SourceSteps<int16_t>>(search);
  run_ordered_passes<SourceSteps<int32_t>>(search);
}

}  // namespace thops::cpu::THOPS_ISA
