// Ranks of narrow elements in a footprint. Each lane has a window, and settles one bit of its
// result with each pass, by counting the keys below a trial value.
#include "cpu/filters/key_rows.h"
#include "cpu/filters/strategies.h"

namespace thops::cpu::THOPS_ISA {
namespace {

template <class Key>
class CountingWorker {
 public:
  CountingWorker(const RankProblem& problem, int width, std::atomic<bool>& needs_restoring)
      : problem_(problem),
        codec_(problem, false),
        needs_restoring_(needs_restoring),
        ring_(problem.stencil, problem.stencil.axes[kZ].window, width),
        results_(1, width),
        taps_(problem.rule.count) {}

  void operator()(const Band& band) {
    const int64_t first_plane = band.z - problem_.stencil.axes[kZ].before;
    bool is_lossy = false;
    ring_.slide(
        band,
        [&](Key* row, int64_t plane, int64_t y) {
          is_lossy |= load_keys(row, 0, problem_, codec_, band, {first_plane + plane, y});
        },
        [&](int64_t y) {
          const Key** tap = taps_.data();
          for (const FootprintRun& run : problem_.footprint) {
            const Key* first = ring_.row(run.z, run.y) + run.x;
            for (int x = 0; x < run.length; ++x) *tap++ = first + x;
          }
          int x = 0;
          for (; x + kLanes<Key> < band.width; x += 2 * kLanes<Key>) select<2>(x, is_lossy);
          if (x < band.width) select<1>(x, is_lossy);
          store_keys(static_cast<Key*>(problem_.output) + band.output_row(problem_.stencil, y), 0,
                     codec_, results_[0], 0, 1, band.width);
        });
    if (is_lossy) needs_restoring_ = true;
  }

 private:
  using V = Vector<Key>;
  // Unsigned, so that a byte counts to 255.
  using Counts = Vector<std::make_unsigned_t<Key>>;

  template <int N>
  THOPS_INLINE void count_below(int x, const V (&limits)[N], Counts (&counts)[N]) const {
    unroll<N>([&](auto i) THOPS_INLINE_LAMBDA { counts[i] = Counts{}; });
#pragma GCC unroll 4
    for (const Key* tap : taps_) {
      unroll<N>([&](auto i) THOPS_INLINE_LAMBDA {
        const auto is_below = load(tap + x + i * kLanes<Key>) < limits[i];
        // AVX-512 adds under a mask, and the others subtract a comparison's -1.
        counts[i] = kVectorBytes == 64 ? (is_below ? counts[i] + 1 : counts[i])
                                       : counts[i] - Counts(is_below);
      });
    }
  }

  template <int N>
  void select(int x, bool may_have_nan) const {
    const WindowRank& rule = problem_.rule;
    V trials[N];
    V results[N];
    Counts counts[N];
    Counts ranks[N];
    unroll<N>([&](auto i) THOPS_INLINE_LAMBDA {
      trials[i] = broadcast(kMaxKey<Key>);
      results[i] = broadcast(kMinKey<Key>);
      ranks[i] = Counts{} + static_cast<std::make_unsigned_t<Key>>(rule.full_rank());
    });
    if (sizeof(Key) > 1 && may_have_nan) {
      // A rank past the numbers is a NaN.
      count_below(x, trials, counts);
      unroll<N>([&](auto i) THOPS_INLINE_LAMBDA {
        const V numbers = V(counts[i]);
        const auto enough = static_cast<Key>(rule.ignores_nan ? 1 : rule.count);
        ranks[i] = Counts(numbers < enough ? numbers : rule.rank_among<Key>(numbers));
      });
    }
    for (int bit = 8 * sizeof(Key) - 1; bit >= 0; --bit) {
      const V flipped = broadcast(static_cast<Key>(1 << bit));
      unroll<N>([&](auto i) THOPS_INLINE_LAMBDA { trials[i] = results[i] ^ flipped; });
      count_below(x, trials, counts);
      unroll<N>([&](auto i) THOPS_INLINE_LAMBDA {
        results[i] = counts[i] <= ranks[i] ? trials[i] : results[i];
      });
    }
    unroll<N>([&](auto i)
                  THOPS_INLINE_LAMBDA { store(results_[0] + x + i * kLanes<Key>, results[i]); });
  }

  const RankProblem& problem_;
  WindowCodec<Key> codec_;
  std::atomic<bool>& needs_restoring_;
  WindowRing<Key> ring_;
  Rows<Key> results_;
  std::vector<const Key*> taps_;
};

}  // namespace

bool fits_counting(const RankProblem& problem) {
  const int bytes = width_of(problem.dtype);
  return !problem.ignores_border && bytes <= 2 && problem.rule.count <= (bytes == 1 ? 255 : 1000) &&
         problem.stencil.window_count() <= 1 << 16;
}

// In loads for each pixel, of which a sorted tile takes as long as a few hundred.
bool counting_pays(const RankProblem& problem) {
  const int64_t bytes = width_of(problem.dtype);
  const int64_t width = problem.stencil.axes[kX].size;
  const int64_t loads =
      8 * bytes * problem.rule.count * ceil_div(width * bytes, kVectorBytes) / width;
  return loads <= 250 + 10 * problem.footprint.count;
}

void rank_by_counting(const RankProblem& problem, std::atomic<bool>& needs_restoring) {
  const Axis(&axes)[kAxes] = problem.stencil.axes;
  with_key_type(problem.dtype, [&]<class Key>(Key) {
    if constexpr (sizeof(Key) <= 2) {
      const int width =
          band_width<Key>(problem.stencil, int64_t{axes[kZ].window} * axes[kY].window);
      for_each_band(problem.stencil, width, 1, problem.rule.count,
                    [&] { return CountingWorker<Key>(problem, width, needs_restoring); });
    }
  });
}

}  // namespace thops::cpu::THOPS_ISA
