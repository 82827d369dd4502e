// Takes a band of neighbouring slices a row at a time, with a state for each of them.
#include <algorithm>

#include "cpu/primitives/simd.h"
#include "cpu/scans/cells.h"
#include "cpu/scans/parts.h"
#include "cpu/scans/strategies.h"

namespace thops::cpu::THOPS_ISA {
namespace {

// The states of a few levels then stay in L1.
constexpr int kWidest = 512;
// Rows that follow one another in memory are converted this many cells at a time.
constexpr int kMostCells = 2 * kWidest;

template <class Rule>
class BandScanner {
  using Cell = typename Rule::Cell;
  using State = typename Rule::State;

 public:
  BandScanner(const ScanProblem& problem, const Rule& rule, int widest)
      : problem_(problem),
        plan_(problem.input.plan),
        rule_(rule),
        levels_(Rule::kIsAssociative ? 0 : count_scan_levels(plan_.length)),
        pitch_(round_up(widest, kCacheLineBytes / sizeof(double))),
        states_((levels_ + 2) * pitch_) {}

  void start(SliceOffsets at, int width) {
    at_ = at;
    width_ = width;
    std::fill_n(states_.data(), (levels_ + 2) * pitch_, Rule::identity());
  }

  // As Bases::pass.
  void pass(int level, int64_t number, const State* totals) const {
    const int width = width_;
    for (;; ++level, number /= kScanRadix) {
      State* const base = bases(level);
#pragma omp simd
      for (int i = 0; i < width; ++i) base[i] = Rule::combine(base[i], totals[i]);
      if (totals == bases(level - 1) && !Rule::kIsAssociative) clear(level - 1);
      if (Rule::kIsAssociative || number % kScanRadix != kScanRadix - 1) return;
      totals = base;
    }
  }

  void take_total(int level, State* totals) const {
    std::copy_n(bases(level), width_, totals);
    clear(level);
  }

  // The bases count from step `origin`.
  template <bool Writes>
  void take_rows(int64_t first, int64_t end, int64_t origin) {
    const bool is_dense = plan_.stride == width_ && plan_.output_step == width_;
    const int at_once = is_dense ? kMostCells / width_ : 1;
    for (; first < end; first += at_once) {
      const auto rows = static_cast<int>(lesser<int64_t>(end - first, at_once));
      const int64_t top = problem_.position_at(problem_.is_reversed ? first + rows - 1 : first);
      const Stretch from{at_.input + top * plan_.stride, 1, rows * width_};
      const Stretch to{problem_.output_offset(at_, top), 1, rows * width_};
      if (!is_dense) fetch_later_row(from.offset, Writes ? to.offset : -1);
      const Cell* cells = load_cells(problem_.input, from, loaded_);
      Cell* results = place_for_cells(problem_.output, problem_.output_dtype, to, results_);
      for (int64_t step = first; step < first + rows; ++step) {
        const int64_t position = problem_.position_at(step);
        const int64_t skipped = (position - top) * width_;
        take_row<Writes>(position, cells + skipped, results + skipped);
        if (!Rule::kIsAssociative && step % kScanRadix == kScanRadix - 1)
          pass(0, (step - origin) / kScanRadix, bases(-1));
      }
      if (Writes) store_cells(problem_.output, problem_.output_dtype, to, results);
    }
  }

 private:
  // Level -1 has the prefixes within the run. An associative rule needs no other.
  State* bases(int level) const {
    return states_.data() + (Rule::kIsAssociative ? 0 : level + 1) * pitch_;
  }

  void clear(int level) const {
    std::fill_n(bases(level), width_, Rule::identity());
  }

  // The hardware would lose track at the end of each row.
  THOPS_INLINE void fetch_later_row(int64_t input, int64_t output) const {
    const auto fetch = [&](const void* data, int bytes, int64_t offset, int64_t stride)
                           THOPS_INLINE_LAMBDA {
                             const int64_t rows = ceil_div(kPrefetchBytes, int64_t{width_} * bytes);
                             offset += (problem_.is_reversed ? -rows : rows) * stride;
                             for (int byte = 0; byte < width_ * bytes; byte += kCacheLineBytes)
                               prefetch(data, offset * bytes + byte);
                           };
    fetch(problem_.input.data, width_of(problem_.input.dtype), input, plan_.stride);
    if (output >= 0)
      fetch(problem_.output, width_of(problem_.output_dtype), output, plan_.output_step);
  }

  template <bool Writes>
  THOPS_INLINE void take_row(int64_t position, const Cell* cells, Cell* results) const {
    if (Writes && problem_.is_exclusive) write_row(position, results);
    const Rule rule = rule_;
    const SliceOffsets at = at_;
    State* const prefixes = bases(-1);
    const int width = width_;
#pragma omp simd
    for (int i = 0; i < width; ++i) {
      prefixes[i] =
          Rule::combine(prefixes[i], rule.lift(cells[i], {at.input + i, at.output + i}, position));
    }
    if (Writes && !problem_.is_exclusive) write_row(position, results);
  }

  THOPS_INLINE void write_row(int64_t position, Cell* results) const {
    const Rule rule = rule_;
    const SliceOffsets at = at_;
    const int width = width_;
    const int levels = levels_;
    const int64_t pitch = pitch_;
    const State* const prefixes = bases(-1);
    int done = 0;
    if constexpr (std::is_same_v<State, double>) {
      for (; done + kLanes<double> <= width; done += kLanes<double>) {
        Vector<double> sums = load(prefixes + done);
        for (int level = 1; level <= levels; ++level) sums += load(prefixes + level * pitch + done);
        store(results + done,
              __builtin_convertvector(sums, Vector<Cell, sizeof(Cell) * kLanes<double>>));
      }
    }
    int64_t* const indices =
        Rule::kHasIndices ? problem_.indices + problem_.output_offset(at, position) : nullptr;
    for (int i = done; i < width; ++i) {
      State state = prefixes[i];
      for (int level = 1; level <= levels && !Rule::kIsAssociative; ++level)
        state = Rule::combine(prefixes[level * pitch + i], state);
      results[i] = rule.finish(state, {at.input + i, at.output + i}, position);
      if constexpr (Rule::kHasIndices) indices[i] = state.position;
    }
  }

  const ScanProblem& problem_;
  const SlicePlan& plan_;
  Rule rule_;
  int levels_;
  int64_t pitch_;
  SliceOffsets at_{};
  int width_ = 0;
  Buffer<State> states_;
  alignas(kVectorBytes) Cell loaded_[kMostCells];
  alignas(kVectorBytes) Cell results_[kMostCells];
};

template <class Rule>
void scan_columns(const ScanProblem& problem, const Rule& rule) {
  const SlicePlan& plan = problem.input.plan;
  const int64_t columns = plan.batch[0].size;
  const int64_t matrices = plan.slices / columns;
  // Narrower bands spare the threads a first pass, down to where they waste much of each page.
  const int64_t shared = ceil_div(columns, ceil_div(available_threads(), matrices));
  const int64_t widest = shared >= kWidest / 4 ? lesser<int64_t>(shared, kWidest) : kWidest;
  const int64_t width = lesser(round_up(even_part(columns, widest), 32), columns);
  const int64_t bands = ceil_div(columns, width);
  const Parts parts(plan, matrices * bands, /*lowest_level=*/1);
  const Buffer<typename Rule::State> totals(parts.count > 1 ? plan.slices * parts.count : 0);

  const auto take_parts = [&]<bool Writes>(std::bool_constant<Writes>) {
    parallel_for(
        matrices * bands * parts.count, grain_for(width * parts.length, kScannedPerThread),
        [&](int64_t begin, int64_t end) {
          BandScanner<Rule> scanner(problem, rule, static_cast<int>(width));
          parts.for_each_piece(begin, end, [&](int64_t band, int64_t first, int64_t last) {
            const int64_t matrix = quotient(band, bands);
            const int64_t column = (band - matrix * bands) * width;
            const int64_t slice = matrix * columns + column;
            const auto totals_of = [&](int64_t part) {
              return &totals[part * plan.slices + slice];
            };
            scanner.start(plan.locate(slice), static_cast<int>(lesser(width, columns - column)));
            for (int64_t part = 0; part < first && Writes; ++part)
              scanner.pass(parts.level, part, totals_of(part));
            for (int64_t part = first; part < last - (!Writes && last == parts.count); ++part) {
              const int64_t step = part * parts.length;
              scanner.template take_rows<Writes>(step, lesser(step + parts.length, plan.length),
                                                 Writes ? 0 : step);
              if (!Writes) scanner.take_total(parts.level, totals_of(part));
            }
          });
        });
  };
  if (parts.count > 1) take_parts(std::false_type());
  take_parts(std::true_type());
}

}  // namespace

void scan_by_columns(const ScanProblem& problem) {
  with_scan_rule(problem, [&](const auto& rule) { scan_columns(problem, rule); });
}

}  // namespace thops::cpu::THOPS_ISA
