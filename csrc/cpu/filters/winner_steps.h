#pragma once

#include "cpu/filters/passes.h"

namespace thops::cpu::THOPS_ISA {

// The steps of a sweep that keeps one cell of each window: `Winner::of(earlier, later)` of every
// pair. Windows may then overlap. Along x each step widens them fourfold. Along y, tall ones use
// the scans of van Herk, and Gil and Werman: three comparisons at any height. A derived class loads
// and stores the rows.
template <class Key, class Winner, class Problem>
class WinnerSteps {
  using V = Vector<Key>;

 public:
  using Cell = Key;
  static constexpr int kSlack = 0;

  static SweepGrain grain(const Problem& problem, int) {
    const int height = problem.stencil.axes[kY].window;
    return {height >= kRowsAtOnce && height <= kMostRowsWithoutScans ? kRowsAtOnce : 1};
  }

  static bool skips_x(const Problem& problem) { return problem.stencil.axes[kX].window == 1; }

  static Problem seen_through(Problem problem, const PlaneView& view) {
    problem.stencil = view.stencil;
    return problem;
  }

  // Beside a long window along x, bands are wide, and a tall one would need a very large ring.
  static bool needs_own_pass_along_y(const Stencil& stencil) {
    return stencil.axes[kY].window > 1 && stencil.axes[kX].window > 1 &&
           !SweepShape<Key>(stencil, 1, {}).fits(stencil);
  }

  WinnerSteps(const Problem& problem, const SweepShape<Key>& shape)
      : problem_(problem),
        height_(problem.stencil.axes[kY].window),
        scans_(height_ > kMostRowsWithoutScans ? height_ + 1 : 0, shape.width) {}

  const Problem& problem() const { return problem_; }

  void along_x(RowSpan<Key> rows, RowSpan<Key> target, int count, const Band& band,
               Upcoming next) const {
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
          compete(row, length, next, into[row], rows[row], (rows[row] + shifts)...);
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
               const Band& band, Upcoming next) const {
    if (height_ > kMostRowsWithoutScans) return scan(window, done, target, count, band.width, next);
    if (height_ >= kRowsAtOnce) return share_rows(window, target, count, band.width, next);
    for (int row = 0; row < count; ++row) {
      compete(row, band.width, next, target[row], window[row], window[row + 1],
              window[row + height_ - 1]);
    }
  }

  RowSpan<Key> output_rows(const Band&, int64_t, int) const { return {}; }

 protected:
  Problem problem_;

 private:
  // Up to this height, four windows that share most of their rows cost less than the scans.
  static constexpr int kMostRowsWithoutScans = 20;

  // `target` may be one of `rows`, or start before it in the same row.
  template <class... Row>
  THOPS_INLINE static void compete(int row, int width, Upcoming next, Key* target, const Key* first,
                                   Row... rows) {
    along_row<Key>(row, width, next, [=](int64_t x) THOPS_INLINE_LAMBDA {
      V winner = load(first + x);
      ((winner = Winner::of(winner, load<Key>(rows + x))), ...);
      store(target + x, winner);
    });
  }

  void share_rows(const Key* const* window, RowSpan<Key> target, int count, int width,
                  Upcoming next) const {
    static_assert(kRowsAtOnce == 4);
    const int height = height_;
    for (int row = 0; row < count; row += kRowsAtOnce) {
      for (int x = 0; x < width; x += kLanes<Key>) {
        const auto at = [&](int tap) THOPS_INLINE_LAMBDA { return load(window[row + tap] + x); };
        V shared = at(3);
        for (int tap = 4; tap < height; ++tap) shared = Winner::of(shared, at(tap));
        const V from_third = Winner::of(at(2), shared);
        const V from_second = Winner::of(at(1), from_third);
        const V next_two = Winner::of(at(height), at(height + 1));
        const V results[] = {Winner::of(at(0), from_second), Winner::of(from_second, at(height)),
                             Winner::of(from_third, next_two),
                             Winner::of(Winner::of(shared, next_two), at(height + 2))};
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
            Upcoming next) const {
    const int last = height_ - 1;
    Key* const since_start = scans_[height_];
    for (int row = 0, slot = done % height_; row < count;
         ++row, slot = slot == last ? 0 : slot + 1) {
      const Key* const newest = window[row + last];
      if (slot == 0) {
        for (int tap = last; tap >= 0; --tap)
          compete(row, width, {}, scans_[tap], window[row + tap],
                  tap == last ? newest : scans_[tap + 1]);
      }
      const Key* const earlier = slot <= 1 ? newest : since_start;
      const Key* const to_end = scans_[slot];
      Key* const results = target[row];
      along_row<Key>(row, width, next, [=](int64_t x) THOPS_INLINE_LAMBDA {
        const V so_far = Winner::of(load(earlier + x), load(newest + x));
        store(since_start + x, so_far);
        store(results + x, Winner::of(load(to_end + x), so_far));
      });
    }
  }

  int height_;
  Rows<Key> scans_;  // from each row of a segment to its end, and then from the start of the next
};

}  // namespace thops::cpu::THOPS_ISA
