// Ranks of bytes from histograms, at a cost that does not grow with a window's width or height.
// Each column has one for its part of the window, which follows the band down. The window's is
// their sum, which follows the row (Perreault and Hebert, 2007). A signal needs only the window's
// (Huang, Yang and Tang, 1979).
#include "cpu/filters/cumulative_counts.h"
#include "cpu/filters/key_rows.h"
#include "cpu/filters/strategies.h"

namespace thops::cpu::THOPS_ISA {
namespace {

using Key = int8_t;

// Of a band. Its columns then take a MiB or two.
constexpr int kMaxWidth = 1280;

// A byte is two digits. A histogram counts the high ones, and for each of those the low ones.
constexpr int kDigits = 16;
constexpr int kHigh = kDigits;  // the place of that count, after those of the low digits

THOPS_INLINE int high_digit(Key key) {
  return key_ordinal(key) / kDigits;
}

THOPS_INLINE int low_digit(Key key) {
  return key_ordinal(key) % kDigits;
}

template <class Count>
class HistogramWorker {
  using Counts = CumulativeCounts<kDigits, Count>;

 public:
  HistogramWorker(const RankProblem& problem, int width)
      : problem_(problem),
        stencil_(problem.stencil),
        codec_(problem, false),
        window_(stencil_.axes[kX].window),
        rank_(static_cast<Count>(problem.rule.full_rank())),
        rows_(2, width + window_ - 1),
        // An odd number of cache lines, so that a column's counts fall in different sets.
        pitch_(problem.rule.count == window_ ? 0 : (width + window_) / 4 * 4 + 6),
        columns_((kDigits + 1) * pitch_) {}

  void operator()(const Band& band) {
    const Axis& along_y = stencil_.axes[kY];
    if (pitch_ != 0) {
      std::fill_n(columns_.data(), (kDigits + 1) * pitch_, Counts{});
      for (int tap = 0; tap < along_y.window - 1; ++tap)
        count_row<true>(band, band.rows.begin - along_y.before + tap);
    }
    for (int64_t y = band.rows.begin; y < band.rows.end; ++y) {
      if (pitch_ == 0) {
        load_keys(rows_[0], 0, problem_, codec_, band, {band.z, y});
        slide_along_signal(band.width);
      } else {
        count_row<true>(band, y + along_y.after());
        slide_along_columns(band.width);
        count_row<false>(band, y - along_y.before);
      }
      store_keys(static_cast<Key*>(problem_.output) + band.output_row(stencil_, y), 0, codec_,
                 rows_[1], 0, 1, band.width);
    }
  }

 private:
  template <bool Adds>
  void count_row(const Band& band, int64_t y) const {
    const Axis& along_z = stencil_.axes[kZ];
    Key* const keys = rows_[0];
    Counts* const columns = columns_.data();
    const int64_t pitch = pitch_;
    for (int tap = 0; tap < along_z.window; ++tap) {
      load_keys(keys, 0, problem_, codec_, band, {band.z - along_z.before + tap, y});
      for_each_address(keys, band.cells, [=](int x, Key key) THOPS_INLINE_LAMBDA {
        count<Adds>(columns + x, pitch, key);
      });
    }
  }

  template <bool Adds>
  THOPS_INLINE static void count(Counts* histogram, int64_t pitch, Key key) {
    histogram[kHigh * pitch].template count<Adds>(high_digit(key));
    histogram[high_digit(key) * pitch].template count<Adds>(low_digit(key));
  }

  void slide_along_signal(int width) const {
    const Key* const keys = rows_[0];
    Key* const results = rows_[1];
    const int last = window_ - 1;
    const Count rank = rank_;
    Counts window[kDigits + 1] = {};
    for (int x = 0; x < last; ++x) count<true>(window, 1, keys[x]);
    for (int x = 0; x < width; ++x) {
      count<true>(window, 1, keys[x + last]);
      const int high = window[kHigh].digit_at(rank);
      const int low = window[high].digit_at(static_cast<Count>(rank - window[kHigh].below(high)));
      results[x] = key_at_ordinal<Key>(high * kDigits + low);
      count<false>(window, 1, keys[x]);
    }
  }

  // The high digits come first, for the whole row, so that no branch waits for one. The counts of
  // low digits are brought up to date only when they are asked for.
  void slide_along_columns(int width) const {
    const int window = window_;
    const Count rank = rank_;
    Key* const results = rows_[1];
    Count ranks_left[kMaxWidth];
    const Counts* const of_high = columns_.data() + kHigh * pitch_;
    Counts sum{};
    for (int x = 0; x < window - 1; ++x) sum += of_high[x];
    for (int x = 0; x < width; ++x) {
      sum += of_high[x + window - 1];
      const int high = sum.digit_at(rank);
      results[x] = static_cast<Key>(high);
      ranks_left[x] = static_cast<Count>(rank - sum.below(high));
      sum -= of_high[x];
    }

    Counts sums[kDigits];
    int summed_at[kDigits];
    std::fill_n(summed_at, kDigits, -window);
    for (int x = 0; x < width;) {
      const int high = results[x];
      const Counts* const of_low = columns_.data() + high * pitch_;
      int at = summed_at[high];
      if (2 * (x - at) > window) {
        sum = {};
        for (int tap = 0; tap < window - 1; ++tap) sum += of_low[x + tap];
      } else {
        for (sum = sums[high]; at < x; ++at) (sum += of_low[at + window - 1]) -= of_low[at];
      }
      for (; x < width && results[x] == high; ++x) {
        sum += of_low[x + window - 1];
        results[x] = key_at_ordinal<Key>(high * kDigits + sum.digit_at(ranks_left[x]));
        sum -= of_low[x];
      }
      sums[high] = sum;
      summed_at[high] = x;
    }
  }

  const RankProblem& problem_;
  const Stencil& stencil_;
  WindowCodec<Key> codec_;
  int window_;
  Count rank_;
  Rows<Key> rows_;  // of keys, and of results
  int64_t pitch_;
  Buffer<Counts> columns_;  // by high digit, then by column
};

}  // namespace

bool fits_histograms(const RankProblem& problem) {
  const int window = problem.stencil.axes[kX].window;
  return width_of(problem.dtype) == 1 && problem.rule.count <= INT32_MAX &&
         (problem.rule.count == window || 2 * window <= kMaxWidth);
}

void rank_by_histograms(const RankProblem& problem) {
  const Axis& along_x = problem.stencil.axes[kX];
  const int64_t widest = problem.rule.count == along_x.window
                             ? greater(8 * along_x.window, 8192)
                             : std::clamp(6 * along_x.window, 384, kMaxWidth);
  const auto width = static_cast<int>(even_part(along_x.size, widest));
  const auto count_in = [&]<class Count>(Count) {
    for_each_band(problem.stencil, width, 1, 64,
                  [&] { return HistogramWorker<Count>(problem, width); });
  };
  problem.rule.count <= INT16_MAX ? count_in(int16_t{}) : count_in(int32_t{});
}

}  // namespace thops::cpu::THOPS_ISA
