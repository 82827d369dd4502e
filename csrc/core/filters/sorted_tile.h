#pragma once

#include <optional>
#include <vector>

#include "core/filters/rank.h"
#include "core/filters/tile_shape.h"

// Large footprints, and windows that the border cuts. A tile of *cells*, with its halo, is sorted
// once. A window's result is then a *place* in that order, a few steps from its neighbour's, and
// moving on costs the two ends of each run.
namespace thops {

// Some pixels of every image.
struct PixelBox {
  Range along[kAxes];

  explicit PixelBox(const Stencil& stencil)
      : along{{0, stencil.axes[kZ].size}, {0, stencil.axes[kY].size}, {0, stencil.axes[kX].size}} {}

  // For the functions that plan tiles.
  Stencil as_stencil(Stencil stencil) const {
    for (int a = 0; a < kAxes; ++a) stencil.axes[a].size = along[a].end - along[a].begin;
    return stencil;
  }
};

// Disjoint boxes that hold the pixels whose windows leave the image. Empty if that is most of them.
std::optional<std::vector<PixelBox>> thin_edges(const Stencil& stencil);

// The same filter with a border that the fast kernels have, which is right away from the edges.
RankProblem with_any_border(RankProblem problem);

// What a walk gives in place of a place.
inline constexpr int kEmptyWindow = -1;
inline constexpr int kNanResult = -2;

template <class Index>
struct SortedCells {
  // The place of a cell outside the image, and the cell at its place.
  static constexpr Index kAbsent = std::numeric_limits<Index>::max();

  const Index* cells;   // by place. Equal keys are in row-major order
  const Index* places;  // by cell
  // Whether a window takes the cell at each distance from its corner, and a 0 after the last.
  const uint8_t* taken;
  uint32_t span;  // of those distances
  Footprint footprint;
  int row_cells;
  int plane_cells;
  int count;
  int first_nan;  // a place, or else the count
  bool has_absent;

  THOPS_INLINE int start_of(const FootprintRun& run) const {
    return run.z * plane_cells + run.y * row_cells + run.x;
  }

  // Calls emit(i, place) for `results` windows in a row, the first with its corner at a cell.
  template <class Emit>
  THOPS_INLINE void walk(const WindowRank& rule, int corner, int results, Emit emit) const {
    int pivot = guess_place(rule, corner);
    int below = 0;
    int numbers = 0;
    int present = 0;
    const bool is_plain = first_nan == count && !has_absent;
    const auto tally = [&](uint32_t place, int sign) THOPS_INLINE_LAMBDA {
      below += sign * (place < static_cast<uint32_t>(pivot));
      if (is_plain) return;
      numbers += sign * (place < static_cast<uint32_t>(first_nan));
      present += sign * (place != kAbsent);
    };
    for_each_place(corner, [&](uint32_t place) THOPS_INLINE_LAMBDA { tally(place, 1); });
    const auto full_rank = static_cast<int>(rule.full_rank());
    for (int i = 0;; ++corner) {
      if (!is_plain && (present == 0 || rule.gives_nan_among(present, numbers))) {
        emit(i, present == 0 ? kEmptyWindow : kNanResult);
      } else {
        const int rank = is_plain ? full_rank : rule.rank_among<int>(numbers);
        // One loop serves both directions, so that the threads of a warp stay together.
        const int step = below > rank ? -1 : 1;
        int missing = below > rank ? below - rank : rank - below + 1;
        if (step > 0) --pivot;
        while (missing > 0) missing -= holds(corner, pivot += step);
        below = rank;
        emit(i, pivot);
      }
      if (++i == results) return;
      for (const FootprintRun run : footprint) {
        const Index* ends = places + corner + start_of(run);
        tally(ends[0], -1);
        tally(ends[run.length], 1);
      }
    }
  }

  // `group_ends` has, for the first place of each key, the first of the next. A key with many cells
  // is counted in the window, and another in the order.
  THOPS_INLINE int find_mode(const WindowRank& rule, const Index* group_ends, int corner) const {
    int mode = kEmptyWindow;
    int most = 0;
    for (int first = 0, end = 0; first < count; first = end) {
      end = group_ends[first];
      const int size = end - first;
      if (size <= most || (first >= first_nan && rule.ignores_nan && most > 0)) continue;
      int votes = 0;
      if (size > rule.count) {
        for_each_place(corner, [&](uint32_t place) THOPS_INLINE_LAMBDA {
          votes += place - first < static_cast<uint32_t>(size);
        });
      } else {
        for (int place = first; place < end; ++place) votes += holds(corner, place);
      }
      if (votes > most) most = votes, mode = first;
    }
    return mode;
  }

 private:
  THOPS_INLINE int holds(int corner, int place) const {
    return taken[lesser(uint32_t{cells[place]} - corner, span)];
  }

  template <class Visit>
  THOPS_INLINE void for_each_place(int corner, Visit visit) const {
    for (const FootprintRun run : footprint) {
      const Index* first = places + corner + start_of(run);
      for (int i = 0; i < run.length; ++i) visit(first[i]);
    }
  }

  // As if the window's places were spread evenly about their mean.
  THOPS_INLINE int guess_place(const WindowRank& rule, int corner) const {
    int64_t sum = 0;
    int numbers = 0;
    uint32_t least = first_nan;
    uint32_t most = 0;
    for_each_place(corner, [&](uint32_t place) THOPS_INLINE_LAMBDA {
      if (place >= static_cast<uint32_t>(first_nan)) return;
      sum += place, ++numbers;
      least = lesser(least, place), most = greater(most, place);
    });
    if (numbers == 0) return 0;
    const auto mean = static_cast<float>(sum) / static_cast<float>(numbers);
    const float side =
        (2 * static_cast<float>(rule.rank_among<int>(numbers)) + 1) / static_cast<float>(numbers) -
        1;
    const float reach =
        side < 0 ? mean - static_cast<float>(least) : static_cast<float>(most) - mean;
    return lesser(greater(static_cast<int>(mean + side * reach), 0), count);
  }
};

}  // namespace thops
