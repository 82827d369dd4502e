#include "cpu/filters/long_sums.h"
#include "cpu/filters/passes.h"
#include "cpu/filters/strategies.h"
#include "cpu/filters/weighted_block.h"

namespace thops::cpu::THOPS_ISA {
namespace {

// A problem whose window lies along x and y, with the weights for each; -1 for an axis that it
// leaves alone.
struct PlaneProblem : LinearProblem {
  int x_weights = -1;  // an axis of the filter
  int y_weights = -1;

  bool is_long_box(int axis) const { return axis >= 0 && contains(long_box, axis); }
};

template <class Work>
class WeightedSteps {
  using V = Vector<Work>;
  static constexpr int kWidth = kLanes<Work>;

 public:
  using Cell = Work;
  // A lone row is cut into four runs of whole pairs of vectors.
  static constexpr int kSlack = kRowsAtOnce * kWidth;

  static SweepGrain grain(const PlaneProblem& problem, int spacing) {
    if (!problem.is_long_box(problem.x_weights)) return {kRowsAtOnce};
    const auto& [z, y, x] = problem.stencil.axes;
    const int along_y = y.window == 1 || problem.is_long_box(problem.y_weights) ? 1 : kRowsAtOnce;
    if (LongSumsAlongX<Work>::goes_across_rows(x.window, x.size, spacing))
      return {greater(kWidth, along_y), LongWindow::kBlock};
    return {along_y, LongWindow::kBlock * kWidth};
  }

  static bool skips_x(const PlaneProblem& problem) {
    return problem.stencil.axes[kX].window == 1 && problem.weight<Work>(kX, 0) == 1;
  }

  static PlaneProblem seen_through(PlaneProblem problem, const PlaneView& view) {
    const auto weights_along = [&](int axis) {
      const bool does_nothing =
          problem.stencil.axes[axis].window == 1 && problem.weight<Work>(axis, 0) == 1;
      return does_nothing ? -1 : problem.own_axis(axis);
    };
    const bool is_turned = problem.stencil.axes[kZ].window > 1;
    problem.x_weights = weights_along(view.joins_rows() ? kY : kX);
    problem.y_weights = weights_along(view.joins_rows() || is_turned ? kZ : kY);
    problem.stencil = view.stencil;
    return problem;
  }

  WeightedSteps(const PlaneProblem& problem, const SweepShape<Work>& shape)
      : problem_(problem),
        constant_(problem.constant<Work>()),
        taps_x_(problem.stencil.axes[kX].window),
        taps_y_(problem.stencil.axes[kY].window) {
    // A window of one row has a weight all the same, and no step of its own for it.
    if (taps_y_ == 1 && problem.y_weights >= 0) last_factor_ = weights(problem.y_weights)[0];
    if (problem.is_long_box(problem.x_weights))
      long_x_.emplace(taps_x_, shape.width, shape.spacing, finish_of_x().divisor);
    if (problem.is_long_box(problem.y_weights))
      long_y_.emplace(taps_y_, shape.width, static_cast<Work>(problem.divisor));
  }

  const PlaneProblem& problem() const { return problem_; }

  void load_rows(RowSpan<Work> rows, const Band& band, RowRun run) const {
    load_numbers(rows.first, rows.pitch, problem_, band.image.input, band, run, constant_);
    for (int row = 0; row < run.count && problem_.hazards.kind != Hazards::Kind::None; ++row)
      watch_for_hazards(problem_.hazards, rows[row], band.cells);
  }

  void along_x(RowSpan<Work> rows, RowSpan<Work> target, int count, const Band& band,
               Upcoming next) const {
    if (long_x_) return long_x_->sum(rows, target, count, band, next);
    const int whole = count / kRowsAtOnce * kRowsAtOnce;
    weigh_blocks(rows, target, whole, band.width, band.spacing, next);
    // A row that is left over is cut into four.
    const auto quarter = static_cast<int>(round_up(ceil_div(band.width, kRowsAtOnce), 2 * kWidth));
    for (int row = whole; row < count; ++row)
      weigh_blocks({rows[row], quarter}, {target[row], quarter}, kRowsAtOnce, quarter, band.spacing,
                   {});
  }

  Work constant_along_x() const {
    LinearProblem later = problem_;
    if (problem_.x_weights >= 0) later.summed |= 1U << problem_.x_weights;
    return later.constant<Work>();
  }

  __attribute__((noinline)) void along_y(const Work* const* window, int64_t done,
                                         RowSpan<Work> target, int count, const Band& band,
                                         Upcoming next) const {
    if (long_y_) {
      for (int row = 0; row < count; ++row, ++done) {
        long_y_->sum(window + row, band.rows.begin + done, done == 0, target[row], band.width,
                     next.from(row));
      }
      return;
    }
    const Work* const weights_y = weights(problem_.y_weights);
    const int taps = taps_y_;
    const auto divisor = static_cast<Work>(problem_.divisor);
    for_each_block<Work>(count, band.width, next, [&](int row, int x) THOPS_INLINE_LAMBDA {
      WeightedBlock<Work> block;
      block.add_down(window + row, x, weights_y, taps);
      block.divide(divisor);
      block.store_to(target, row, x, count - row);
    });
  }

  RowSpan<Work> output_rows(const Band& band, int64_t y, int count) const {
    const bool stays_in_rows =
        taps_y_ > 1 || (long_x_ ? band.width % LongWindow::kBlock == 0 : count % kRowsAtOnce == 0);
    if (problem_.output_dtype != kWorkDType<Work> || band.width < 2 * kWidth || !stays_in_rows)
      return {};
    return {static_cast<Work*>(problem_.output) + band.output_row(problem_.stencil, y),
            problem_.stencil.axes[kY].output_stride};
  }

  void store_rows(const Band& band, int64_t y, RowSpan<Work> rows, int count) const {
    store_numbers(problem_, band.output_row(problem_.stencil, y),
                  problem_.stencil.axes[kY].output_stride, rows.first, rows.pitch, count,
                  band.width);
  }

 private:
  const Work* weights(int axis) const {
    static constexpr Work kOne = 1;
    return axis < 0 ? &kOne : problem_.weights_of<Work>(axis);
  }

  // What is left to do to a sum along x if no step along y follows.
  struct Finish {
    Work factor;
    Work divisor;

    THOPS_INLINE bool is_needed() const { return factor != 1 || divisor != 1; }
    THOPS_INLINE V operator()(V sum) const { return sum * factor / divisor; }
  };

  Finish finish_of_x() const {
    return {last_factor_, taps_y_ == 1 ? static_cast<Work>(problem_.divisor) : 1};
  }

  __attribute__((noinline)) void weigh_blocks(RowSpan<Work> rows, RowSpan<Work> target, int count,
                                              int width, int64_t spacing, Upcoming next) const {
    const Work* const weights_x = weights(problem_.x_weights);
    const int taps = taps_x_;
    // The first vector's later taps are the second's earlier ones, and are loaded once.
    const int shared = spacing == 1 ? greater(taps - kWidth, 0) : 0;
    const Finish finish = finish_of_x();
    for_each_block<Work>(count, width, next, [&](int row, int x) THOPS_INLINE_LAMBDA {
      WeightedBlock<Work> block;
      auto& sums = block.sums;
      const auto add = [&](const Work* cells, auto... terms) THOPS_INLINE_LAMBDA {
        unroll<kRowsAtOnce>([&](auto r) THOPS_INLINE_LAMBDA {
          const Work* source = cells + r * rows.pitch;
          const V loaded = sizeof...(terms) > 1 ? load_once(source) : load(source);
          ((sums[r][terms.first] = fused_multiply_add(terms.second, loaded, sums[r][terms.first])),
           ...);
        });
      };
      const auto term = [&](auto v, int tap)
                            THOPS_INLINE_LAMBDA { return std::pair(v, broadcast(weights_x[tap])); };
      constexpr std::integral_constant<int, 0> kFirst;
      constexpr std::integral_constant<int, 1> kSecond;
      const Work* cells = rows[row] + x;
      if (shared == 0) {
        for (int tap = 0; tap < taps; ++tap, cells += spacing) {
          add(cells, term(kFirst, tap));
          add(cells + kWidth, term(kSecond, tap));
        }
      } else {
        for (int tap = 0; tap < kWidth; ++tap) add(cells++, term(kFirst, tap));
        for (int tap = 0; tap < shared; ++tap)
          add(cells++, term(kFirst, kWidth + tap), term(kSecond, tap));
        for (int tap = shared; tap < taps; ++tap) add(cells++, term(kSecond, tap));
      }
      if (finish.is_needed())
        block.for_each([&](auto r, auto v)
                           THOPS_INLINE_LAMBDA { sums[r][v] = finish(sums[r][v]); });
      block.store_to(target, row, x);
    });
  }

  PlaneProblem problem_;
  Work constant_;
  int taps_x_;
  int taps_y_;
  Work last_factor_ = 1;
  std::optional<LongSumsAlongX<Work>> long_x_;
  std::optional<LongSumsAlongY<Work>> long_y_;
};

template <class Work>
bool filter_separable(const LinearProblem& given) {
  using Steps = WeightedSteps<Work>;
  const auto& [z, y, x] = given.stencil.axes;
  const int64_t cost = given.has_long_box() ? 16 : z.window + y.window + x.window;
  if (!given.sums_along(kZ) || (z.window == 1 && given.weight<Work>(kZ, 0) == 1))
    return run_pass_if_it_fits<Steps>(PlaneProblem{given}, cost);
  if (z.window == 1) return false;
  Work middle;
  PlaneProblem along_z{given.pass<Work>(0, 1U << kZ, nullptr, &middle)};
  PlaneProblem in_planes{given.pass<Work>(1U << kZ, given.summing & ~(1U << kZ), &middle, nullptr)};
  in_planes.hazards.kind = Hazards::Kind::None;
  return run_in_slabs<Steps>(given.stencil, along_z, in_planes, cost);
}

}  // namespace

bool separable_by_rows(const LinearProblem& problem) {
  return problem.works_in_double ? filter_separable<double>(problem)
                                 : filter_separable<float>(problem);
}

}  // namespace thops::cpu::THOPS_ISA
