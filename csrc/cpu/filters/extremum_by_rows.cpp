// A minimum is the maximum of reversed keys. Along x each step widens the window fourfold. Along y,
// tall windows use the scans of van Herk, and Gil and Werman: three comparisons at any height.
#include "cpu/filters/key_rows.h"
#include "cpu/filters/strategies.h"

namespace thops::cpu::THOPS_ISA {
namespace {

// `target` may be one of `rows`, or start before it in the same row.
template <class Key, class... Row>
THOPS_INLINE void maximize_fetching(Upcoming upcoming, Key* target, int count, const Key* first,
                                    Row... rows) {
  for (int x = 0; x < count; x += kLanes<Key>) {
    upcoming.fetch(x);
    Vector<Key> most = load(first + x);
    ((most = greater(most, load<Key>(rows + x))), ...);
    store(target + x, most);
  }
}

template <class Key, class... Row>
THOPS_INLINE void maximize(Key* target, int count, Row... rows) {
  maximize_fetching({}, target, count, rows...);
}

template <class Key>
class ExtremumWorker {
 public:
  ExtremumWorker(const RankProblem& problem, bool is_minimum, int width,
                 std::atomic<bool>& needs_restoring)
      : problem_(problem),
        stencil_(problem.stencil),
        codec_(problem, is_minimum),
        needs_restoring_(needs_restoring),
        loaded_(2, width + stencil_.axes[kX].window - 1),
        ring_(stencil_.axes[kY].window + 2, width) {}

  void operator()(const Band& band) {
    const int height = stencil_.axes[kY].window;
    Key* const since_start = ring_[height];  // the maximum of this segment's rows so far
    Key* const result = ring_[height + 1];
    int slot = 0;
    for (int64_t i = 0; i < band.rows.end - band.rows.begin + height - 1; ++i) {
      sweep_row(ring_[slot], band, band.rows.begin - stencil_.axes[kY].before + i);
      const Key* finished = result;
      if (height <= 3) {
        finished = height == 1 ? ring_[0] : result;
        if (height > 1) maximize(result, band.width, ring_[0], ring_[1], ring_[height - 1]);
      } else if (slot < height - 1) {
        maximize(since_start, band.width, ring_[slot], slot == 0 ? ring_[0] : since_start);
        if (i >= height) maximize(result, band.width, since_start, ring_[slot + 1]);
      } else {
        // The segment is complete. Each row becomes the maximum from there to its end.
        for (int row = height - 2; row >= 0; --row)
          maximize(ring_[row], band.width, ring_[row], ring_[row + 1]);
        finished = ring_[0];
      }
      slot = slot + 1 == height ? 0 : slot + 1;
      if (i < height - 1) continue;
      const int64_t offset = band.output_row(stencil_, band.rows.begin + i - (height - 1));
      store_keys(static_cast<Key*>(problem_.output) + offset, codec_, finished, band.width);
    }
  }

 private:
  void sweep_row(Key* target, const Band& band, int64_t y) {
    const Axis& along_z = stencil_.axes[kZ];
    const int window = stencil_.axes[kX].window;
    Key* const row = window == 1 ? target : loaded_[0];
    for (int tap = 0; tap < along_z.window; ++tap) {
      if (load_keys(tap == 0 ? row : loaded_[1], problem_, codec_, band,
                    band.z - along_z.before + tap, y) &&
          !needs_restoring_.load(std::memory_order_relaxed)) {
        needs_restoring_ = true;
      }
      if (tap > 0) maximize(row, band.width + window - 1, row, loaded_[1]);
    }
    // The first step fetches the next input, and the others the next output.
    const int64_t next_result =
        std::clamp(y - stencil_.axes[kY].after(), band.rows.begin, band.rows.end - 1);
    const Upcoming output(problem_.output, band.output_row(stencil_, next_result), sizeof(Key));
    Upcoming upcoming(stencil_, problem_.input, sizeof(Key), band, band.z + along_z.after(), y + 1);
    for (int covered = 1; covered < window; covered *= 4, upcoming = output) {
      const int next = lesser(4 * covered, window);
      const auto shifted = [&](int steps) { return row + lesser(steps * covered, next - covered); };
      Key* const into = next == window ? target : row;
      const int count = band.width + window - next;
      if (next <= 2 * covered) {
        maximize_fetching(upcoming, into, count, row, shifted(1));
      } else if (next <= 3 * covered) {
        maximize_fetching(upcoming, into, count, row, shifted(1), shifted(2));
      } else {
        maximize_fetching(upcoming, into, count, row, shifted(1), shifted(2), shifted(3));
      }
    }
  }

  const RankProblem& problem_;
  const Stencil& stencil_;
  WindowCodec<Key> codec_;
  std::atomic<bool>& needs_restoring_;
  Rows<Key> loaded_;
  Rows<Key> ring_;
};

}  // namespace

void extremum_by_rows(const RankProblem& problem, bool is_minimum,
                      std::atomic<bool>& needs_restoring) {
  with_key_type(problem.dtype, [&](auto type) {
    using Key = decltype(type);
    const int width = band_width<Key>(problem.stencil, problem.stencil.axes[kY].window);
    for_each_band(problem.stencil, width, sizeof(Key),
                  [&] { return ExtremumWorker<Key>(problem, is_minimum, width, needs_restoring); });
  });
}

}  // namespace thops::cpu::THOPS_ISA
