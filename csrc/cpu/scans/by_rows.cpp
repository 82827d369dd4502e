// Takes a slice a chunk at a time. The prefixes within runs are short chains of scalars, which the
// processor overlaps, and the bases are then added in vectors.
#include <algorithm>

#include "cpu/primitives/simd.h"
#include "cpu/primitives/slices/slice_cursor.h"
#include "cpu/scans/cells.h"
#include "cpu/scans/chunk_of_products.h"
#include "cpu/scans/parts.h"
#include "cpu/scans/strategies.h"

namespace thops::cpu::THOPS_ISA {
namespace {

constexpr int kChunk = kScanRadix * kScanRadix;  // a unit of level 1
// Slices that share cache lines take their chunks in turn.
constexpr int kMostInterleaved = 16;

template <class Rule>
class RowScanner {
  using Cell = typename Rule::Cell;
  using State = typename Rule::State;

 public:
  RowScanner(const ScanProblem& problem, const Rule& rule)
      : problem_(problem),
        plan_(problem.input.plan),
        rule_(rule),
        levels_(count_scan_levels(plan_.length)) {}

  // Passes the chunk from step `first` on, and writes its results if it `Writes`. The bases count
  // from step `origin`.
  template <bool Writes>
  void take_chunk(SliceOffsets at, int64_t first, int64_t origin, Bases<Rule>& bases) {
    const auto count = static_cast<int>(lesser<int64_t>(plan_.length - first, kChunk));
    const int64_t start = problem_.position_at(first);
    const Stretch from{at.input + start * plan_.stride, direction() * plan_.stride, count};
    const Stretch to{problem_.output_offset(at, start), direction() * plan_.output_step, count};
    if (plan_.stride == 1) fetch_ahead(problem_.input.data, problem_.input.dtype, from);
    if (Writes && plan_.output_step == 1) fetch_ahead(problem_.output, problem_.output_dtype, to);
    const Cell* cells = load_cells(problem_.input, from, loaded_);
    Cell* results = place_for_cells(problem_.output, problem_.output_dtype, to, results_);
    int64_t* indices =
        Rule::kHasIndices ? place_for_cells(problem_.indices, DType::Int64, to, indices_) : nullptr;
    const Chunk chunk{at, start, direction(), count, cells, results, indices};
    if constexpr (Rule::kIsAssociative) {
      if (first == origin || !repeats_extremum<Writes>(chunk, bases.at[0]))
        bases.at[0] = scan_in_turn<Writes>(chunk, bases.at[0]);
    } else {
      bases.pass(1, (first - origin) / kChunk, scan_in_runs<Writes>(chunk, bases));
    }
    if (Writes) store(to, results, indices);
  }

  // For slices that follow one another in memory, and of which several fit in a chunk.
  void take_short_slices(int64_t first, int count) {
    const auto length = static_cast<int>(plan_.length);
    const int64_t last = (first + count) * length - 1;
    const Stretch all{problem_.is_reversed ? last : first * length, direction(), count * length};
    fetch_ahead(problem_.input.data, problem_.input.dtype, all);
    const Cell* cells = load_cells(problem_.input, all, loaded_);
    Cell* results = place_for_cells(problem_.output, problem_.output_dtype, all, results_);
    int64_t* indices = Rule::kHasIndices
                           ? place_for_cells(problem_.indices, DType::Int64, all, indices_)
                           : indices_;
    const Bases<Rule> none;
    for (int i = 0, done = 0; i < count; ++i, done += length) {
      const int64_t offset = (first + (problem_.is_reversed ? count - 1 - i : i)) * length;
      const Chunk chunk{{offset, offset}, problem_.position_at(0), direction(),   length,
                        cells + done,     results + done,          indices + done};
      if (Rule::kIsAssociative || length <= kScanRadix) {
        scan_in_turn<true>(chunk, Rule::identity());
      } else {
        scan_in_runs<true>(chunk, none);
      }
    }
    store(all, results, indices);
  }

 private:
  struct Chunk {
    SliceOffsets at;
    int64_t start;
    int direction;
    int count;
    const Cell* cells;
    Cell* results;
    int64_t* indices;

    THOPS_INLINE int64_t position(int i) const { return start + int64_t{i} * direction; }
  };

  int direction() const { return problem_.is_reversed ? -1 : 1; }

  void store(Stretch to, const Cell* results, const int64_t* indices) const {
    store_cells(problem_.output, problem_.output_dtype, to, results);
    if (Rule::kHasIndices) store_cells(problem_.indices, DType::Int64, to, indices);
  }

  // In most data new extremes soon become rare, and vectors can tell that a chunk has none.
  template <bool Writes>
  THOPS_INLINE bool repeats_extremum(const Chunk chunk, State best) const {
    if constexpr (Rule::kHasIndices) {
      const Rule rule = rule_;
      Vector<Cell> is_beaten{};
      int done = 0;
      for (; done + kLanes<Cell> <= chunk.count; done += kLanes<Cell>)
        is_beaten |= rule.keys_of(load(chunk.cells + done)) >= best.key;
      if (done < chunk.count || any_lane(is_beaten)) return false;
      if (Writes) {
        std::fill_n(chunk.results, chunk.count, rule.finish(best, chunk.at, 0));
        std::fill_n(chunk.indices, chunk.count, best.position);
      }
    }
    return Rule::kHasIndices;
  }

  template <bool Writes>
  THOPS_INLINE State scan_in_turn(const Chunk chunk, State total) const {
    const Rule rule = rule_;
    const auto scan = [&](auto is_exclusive) THOPS_INLINE_LAMBDA {
#pragma GCC unroll 4
      for (int i = 0; i < chunk.count; ++i) {
        const State before = total;
        total = Rule::combine(total, rule.lift(chunk.cells[i], chunk.at, chunk.position(i)));
        if (!Writes) continue;
        chunk.results[i] = rule.finish(is_exclusive ? before : total, chunk.at, chunk.position(i));
        if constexpr (Rule::kHasIndices) chunk.indices[i] = total.position;
      }
    };
    Writes && !Rule::kHasIndices && problem_.is_exclusive ? scan(std::true_type())
                                                          : scan(std::false_type());
    return total;
  }

  // Returns the chunk's total.
  template <bool Writes>
  THOPS_INLINE State scan_in_runs(const Chunk chunk, const Bases<Rule>& bases) const {
    if constexpr (std::is_same_v<Rule, RunningProduct>) {
      double* const results = Writes ? chunk.results : nullptr;
      if (const auto total = multiply_chunk(problem_, chunk.cells, chunk.count, bases, results))
        return *total;
    }
    const Rule rule = rule_;
    alignas(kVectorBytes) State prefixes[kChunk];
    State run_bases[kScanRadix];
    State total = Rule::identity();
    const auto scan_runs = [&](auto is_exclusive) THOPS_INLINE_LAMBDA {
      for (int first = 0; first < chunk.count; first += kScanRadix) {
        State prefix = Rule::identity();
        const auto take = [&](int i) THOPS_INLINE_LAMBDA {
          const State before = prefix;
          prefix = Rule::combine(prefix, rule.lift(chunk.cells[i], chunk.at, chunk.position(i)));
          if (Writes) prefixes[i] = is_exclusive ? before : prefix;
        };
        if (first + kScanRadix <= chunk.count && std::is_same_v<State, double>) {
          unroll<kScanRadix>([&](auto i) THOPS_INLINE_LAMBDA { take(first + i); });
        } else {
          for (int i = first; i < lesser(first + kScanRadix, chunk.count); ++i) take(i);
        }
        run_bases[first / kScanRadix] = total;
        total = Rule::combine(total, prefix);
      }
    };
    Writes&& problem_.is_exclusive ? scan_runs(std::true_type()) : scan_runs(std::false_type());
    if (!Writes) return total;

    const int levels = levels_;
    int done = 0;
    if constexpr (std::is_same_v<State, double>) {
      for (; done + kScanRadix <= chunk.count; done += kScanRadix)
        finish_run(prefixes + done, run_bases[done / kScanRadix], bases, levels,
                   chunk.results + done);
    }
    for (int i = done; i < chunk.count; ++i) {
      State state = Rule::combine(run_bases[i / kScanRadix], prefixes[i]);
      for (int level = 1; level < levels; ++level) state = Rule::combine(bases.at[level], state);
      chunk.results[i] = rule.finish(state, chunk.at, chunk.position(i));
    }
    return total;
  }

  // For sums.
  THOPS_INLINE static void finish_run(const double* prefixes, double own, const Bases<Rule>& bases,
                                      int levels, Cell* results) {
    constexpr int kWidth = kLanes<double>;
    Vector<double> sums[kScanRadix / kWidth];
    const auto for_each = [](auto visit)
                              THOPS_INLINE_LAMBDA { unroll<kScanRadix / kWidth>(visit); };
    for_each([&](auto i) THOPS_INLINE_LAMBDA { sums[i] = own + load(prefixes + i * kWidth); });
    for (int level = 1; level < levels; ++level)
      for_each([&](auto i) THOPS_INLINE_LAMBDA { sums[i] += bases.at[level]; });
    for_each([&](auto i) THOPS_INLINE_LAMBDA {
      THOPS_ISA::store(results + i * kWidth,
                       __builtin_convertvector(sums[i], Vector<Cell, sizeof(Cell) * kWidth>));
    });
  }

  const ScanProblem& problem_;
  const SlicePlan& plan_;
  Rule rule_;
  int levels_;
  alignas(kVectorBytes) Cell loaded_[kChunk];
  alignas(kVectorBytes) Cell results_[kChunk];
  alignas(kVectorBytes) int64_t indices_[kChunk];
};

template <class Rule>
void scan_short_slices(const ScanProblem& problem, const Rule& rule) {
  const SlicePlan& plan = problem.input.plan;
  const int64_t at_once = kChunk / plan.length;
  parallel_for(plan.slices, grain_for(plan.length, kScannedPerThread),
               [&](int64_t begin, int64_t end) {
                 RowScanner<Rule> scanner(problem, rule);
                 for (int64_t first = begin; first < end; first += at_once)
                   scanner.take_short_slices(first, static_cast<int>(lesser(end - first, at_once)));
               });
}

template <class Rule>
void scan_rows(const ScanProblem& problem, const Rule& rule) {
  const SlicePlan& plan = problem.input.plan;
  const int64_t width = plan.interleaved() || plan.output_step > 1 ? kMostInterleaved : 1;
  const int64_t groups = ceil_div(plan.slices, width);
  const Parts parts(plan, groups, /*lowest_level=*/2);
  const Buffer<typename Rule::State> totals(parts.count > 1 ? plan.slices * parts.count : 0);
  const int64_t grain = grain_for(lesser(width, plan.slices) * parts.length, kScannedPerThread);

  const auto take_parts = [&]<bool Writes>(std::bool_constant<Writes>) {
    parallel_for(groups * parts.count, grain, [&](int64_t begin, int64_t end) {
      RowScanner<Rule> scanner(problem, rule);
      SliceOffsets at[kMostInterleaved];
      Bases<Rule> bases[kMostInterleaved];
      SliceCursor cursor(plan, begin / parts.count * width);
      parts.for_each_piece(begin, end, [&](int64_t group, int64_t first, int64_t last) {
        const int64_t slices = lesser(width, plan.slices - group * width);
        const auto total_of = [&](int slice, int64_t part) -> auto& {
          return totals[(group * width + slice) * parts.count + part];
        };
        for (int slice = 0; slice < slices; ++slice) {
          at[slice] = cursor.next();
          bases[slice] = {};
          for (int64_t part = 0; part < first && Writes; ++part)
            bases[slice].pass(parts.level, part, total_of(slice, part));
        }
        for (int64_t part = first; part < last - (!Writes && last == parts.count); ++part) {
          const int64_t stop = lesser((part + 1) * parts.length, plan.length);
          for (int64_t step = part * parts.length; step < stop; step += kChunk) {
            for (int slice = 0; slice < slices; ++slice)
              scanner.template take_chunk<Writes>(at[slice], step, Writes ? 0 : part * parts.length,
                                                  bases[slice]);
          }
          for (int slice = 0; slice < slices && !Writes; ++slice) {
            total_of(slice, part) = bases[slice].take_total(parts.level);
          }
        }
      });
    });
  };
  if (parts.count > 1) take_parts(std::false_type());
  take_parts(std::true_type());
}

}  // namespace

void scan_by_rows(const ScanProblem& problem) {
  const SlicePlan& plan = problem.input.plan;
  with_scan_rule(problem, [&](const auto& rule) {
    const bool is_dense = plan.has_dense_input_rows() && plan.has_dense_output_rows();
    is_dense && 2 * plan.length <= kChunk ? scan_short_slices(problem, rule)
                                          : scan_rows(problem, rule);
  });
}

}  // namespace thops::cpu::THOPS_ISA
