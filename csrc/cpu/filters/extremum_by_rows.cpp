// A minimum is the maximum of reversed keys. Along x each step widens the window fourfold. Along y,
// tall windows use the scans of van Herk, and Gil and Werman: three comparisons at any height.
#include "cpu/filters/key_rows.h"
#include "cpu/filters/passes.h"
#include "cpu/filters/strategies.h"

namespace thops::cpu::THOPS_ISA {
namespace {

// Up to this height, four windows that share most of their rows cost less than the scans.
constexpr int kMostRowsWithoutScans = 20;

struct ExtremumProblem : RankProblem {
  DType output_dtype;
  bool is_reversed;
  std::atomic<bool>* needs_restoring;
};

// `target` may be one of `rows`, or start before it in the same row.
template <class Key, class Fetch, class... Row>
THOPS_INLINE void maximize(Fetch fetch, Key* target, int count, const Key* first, Row... rows) {
  for (int x = 0; x < count; x += kLanes<Key>) {
    fetch(x);
    Vector<Key> most = load(first + x);
    ((most = greater(most, load<Key>(rows + x))), ...);
    store(target + x, most);
  }
}

template <class Key>
class ExtremumSteps {
  using V = Vector<Key>;

 public:
  using Cell = Key;
  static constexpr int kSlack = 0;

  static bool takes_rows_in_fours(const Stencil& stencil) {
    const int height = stencil.axes[kY].window;
    return height >= kRowsAtOnce && height <= kMostRowsWithoutScans;
  }

  static bool skips_x(const ExtremumProblem& problem) {
    return problem.stencil.axes[kX].window == 1;
  }

  static ExtremumProblem seen_through(ExtremumProblem problem, const PlaneView& view) {
    problem.stencil = view.stencil;
    return problem;
  }

  ExtremumSteps(const ExtremumProblem& problem, const SweepShape<Key>& shape)
      : problem_(problem),
        codec_(problem, problem.is_reversed),
        height_(problem.stencil.axes[kY].window),
        scans_(height_ > kMostRowsWithoutScans ? height_ + 1 : 0, shape.width) {}

  const ExtremumProblem& problem() const { return problem_; }

  void load_rows(RowSpan<Key> rows, const Band& band, RowRun run) const {
    if (load_keys(rows.first, rows.pitch, problem_, codec_, band, run) &&
        !problem_.needs_restoring->load(std::memory_order_relaxed)) {
      *problem_.needs_restoring = true;
    }
  }

  void along_x(RowSpan<Key> rows, RowSpan<Key> target, int count, const Band& band,
               NextRows next) const {
    const int window = problem_.stencil.axes[kX].window;
    int covered = 1;
    do {
      const int wider = lesser(4 * covered, window);
      const auto shift = [&](int steps) {
        return lesser(steps * covered, wider - covered) * band.spacing;
      };
      const RowSpan<Key> into = wider == window ? target : rows;
      const int length = band.width + (window - wider) * band.spacing;
      const auto step = [&](auto... shifts) THOPS_INLINE_LAMBDA {
        for (int row = 0; row < count; ++row) {
          maximize([&](int x) THOPS_INLINE_LAMBDA { next.fetch(row, x); }, into[row], length,
                   rows[row], (rows[row] + shifts)...);
        }
      };
      if (wider <= 2 * covered) {
        step(shift(1));
      } else if (wider <= 3 * covered) {
        step(shift(1), shift(2));
      } else {
        step(shift(1), shift(2), shift(3));
      }
      next = {};
      covered = wider;
    } while (covered < window);
  }

  void along_y(const Key* const* window, int64_t done, RowSpan<Key> target, int count,
               const Band& band, NextRows next) const {
    if (height_ > kMostRowsWithoutScans) return scan(window, done, target, count, band.width, next);
    if (takes_rows_in_fours(problem_.stencil))
      return share_rows(window, target, count, band.width, next);
    for (int row = 0; row < count; ++row) {
      maximize([&](int x) THOPS_INLINE_LAMBDA { next.fetch(row, x); }, target[row], band.width,
               window[row], window[row + 1], window[row + height_ - 1]);
    }
  }

  RowSpan<Key> output_rows(const Band&, int64_t, int) const { return {}; }

  void store_rows(const Band& band, int64_t y, RowSpan<Key> rows, int count) const {
    store_keys(static_cast<Key*>(problem_.output) + band.output_row(problem_.stencil, y),
               problem_.stencil.axes[kY].output_stride, codec_, rows.first, rows.pitch, count,
               band.width);
  }

 private:
  void share_rows(const Key* const* window, RowSpan<Key> target, int count, int width,
                  NextRows next) const {
    static_assert(kRowsAtOnce == 4);
    const int height = height_;
    for (int row = 0; row < count; row += kRowsAtOnce) {
      for (int x = 0; x < width; x += kLanes<Key>) {
        const auto at = [&](int tap) THOPS_INLINE_LAMBDA { return load(window[row + tap] + x); };
        V shared = at(3);
        for (int tap = 4; tap < height; ++tap) shared = greater(shared, at(tap));
        const V from_third = greater(shared, at(2));
        const V from_second = greater(from_third, at(1));
        const V next_two = greater(at(height), at(height + 1));
        const V results[] = {greater(from_second, at(0)), greater(from_second, at(height)),
                             greater(from_third, next_two),
                             greater(greater(shared, next_two), at(height + 2))};
        unroll<kRowsAtOnce>([&](auto i) THOPS_INLINE_LAMBDA {
          next.fetch(row + i, x);
          store(target[row + i] + x, results[i]);
        });
      }
    }
  }

  // The band is cut into segments of a window's height. A window is the end of one segment and the
  // start of the next.
  void scan(const Key* const* window, int64_t done, RowSpan<Key> target, int count, int width,
            NextRows next) const {
    const int last = height_ - 1;
    Key* const since_start = scans_[height_];
    for (int row = 0, slot = done % height_; row < count;
         ++row, slot = slot == last ? 0 : slot + 1) {
      const Key* const newest = window[row + last];
      if (slot == 0) {
        for (int tap = last; tap >= 0; --tap)
          maximize([](int) {}, scans_[tap], width, window[row + tap],
                   tap == last ? newest : scans_[tap + 1]);
      }
      const Key* const earlier = slot <= 1 ? newest : since_start;
      const Key* const to_end = scans_[slot];
      for (int x = 0; x < width; x += kLanes<Key>) {
        next.fetch(row, x);
        const V so_far = greater(load(earlier + x), load(newest + x));
        store(since_start + x, so_far);
        store(target[row] + x, greater(so_far, load(to_end + x)));
      }
    }
  }

  ExtremumProblem problem_;
  WindowCodec<Key> codec_;
  int height_;
  Rows<Key> scans_;  // from each row of a segment to its end, and then from the start of the next
};

template <class Key>
void filter_extremum(const ExtremumProblem& problem) {
  using Steps = ExtremumSteps<Key>;
  const Stencil& stencil = problem.stencil;
  const auto part = [&](AxisSet axes, bool is_first) {
    ExtremumProblem pass = problem;
    pass.stencil = stencil.pass(axes, is_first);
    return pass;
  };
  const auto run = [&](const RankProblem& pass) {
    run_pass(Pass<Steps, ExtremumProblem>(
                 {pass, problem.dtype, problem.is_reversed, problem.needs_restoring}),
             sizeof(Key));
  };
  const auto& [z, y, x] = stencil.axes;
  const bool has_planes = z.window > 1 && y.window * int64_t{x.window} > 1;
  if (has_planes && run_in_slabs<Steps>(stencil, part(1U << kZ, true),
                                        part(1U << kY | 1U << kX, false), sizeof(Key))) {
    return;
  }
  // Beside a long window along x, bands are wide, and a tall one would need a very large ring.
  const bool is_tall =
      y.window > 1 && x.window > 1 && !SweepShape<Key>(stencil, 1, false).fits(stencil);
  Buffer<std::byte> image;
  run_extremum_passes(problem, has_planes << kZ | is_tall << kY, run, [&](int64_t bytes) {
    image.reserve(bytes);
    return image.data();
  });
}

}  // namespace

void extremum_by_rows(const RankProblem& problem, std::atomic<bool>& needs_restoring) {
  ExtremumProblem clipped{problem, problem.dtype, problem.is_minimum(), &needs_restoring};
  clipped.stencil = with_windows_clipped(problem.stencil);
  with_key_type(problem.dtype, [&](auto key) { filter_extremum<decltype(key)>(clipped); });
}

}  // namespace thops::cpu::THOPS_ISA
