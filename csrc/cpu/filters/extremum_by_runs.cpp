// The extremum over a footprint, by Horner's rule. The rows of the longest runs are combined first,
// and that is spread along x only until the next longest are due. So a run costs one load, whatever
// its length.
#include <span>

#include "cpu/filters/key_rows.h"
#include "cpu/filters/strategies.h"

namespace thops::cpu::THOPS_ISA {
namespace {

// Each pass combines some *taps* into the partial results, of which it makes `extra` more than
// there are results.
class HornerPlan {
 public:
  static constexpr int kPartial = -1;

  struct Tap {
    int z;  // or kPartial
    int y;
    int x;
  };

  struct Pass {
    int taps;
    int extra;
  };

  std::vector<Tap> taps;
  std::vector<Pass> passes;

  explicit HornerPlan(Footprint footprint) {
    for (const FootprintRun& run : by_falling_length(footprint, INT32_MAX)) {
      spread_until(run.length);
      waiting_.push_back({run.z, run.y, run.x});
    }
    spread_until(1);
    end_pass();
  }

 private:
  // A store and the start of a loop cost about as much as this many loads.
  static constexpr int kPassCost = 3;
  static constexpr int kMostCopies = 5;

  void end_pass() {
    taps.insert(taps.end(), waiting_.begin(), waiting_.end());
    passes.push_back({static_cast<int>(waiting_.size()), length_ - 1});
    waiting_ = {{kPartial, 0, 0}};
  }

  // The waiting taps stand for runs of `length_`, and then for runs of `length`.
  void spread_until(int length) {
    if (waiting_.empty()) length_ = length;
    // Each tap is the extremum of `covered` of those that waited at first.
    const int wanted = length_ - length + 1;
    for (int covered = 1; covered < wanted;) {
      const int reached = static_cast<int>(lesser<int64_t>(int64_t{kMostCopies} * covered, wanted));
      const auto copies = static_cast<int>(ceil_div(reached, covered));
      const int64_t count = std::ssize(waiting_);
      if (count * copies > count + copies + kPassCost) end_pass();
      const std::vector<Tap> once = std::exchange(waiting_, {});
      for (int copy = 0; copy < copies; ++copy) {
        for (const Tap& tap : once)
          waiting_.push_back({tap.z, tap.y, tap.x + lesser(copy * covered, reached - covered)});
      }
      length_ -= reached - covered;
      covered = reached;
    }
  }

  std::vector<Tap> waiting_;
  int length_ = 0;
};

// With `IsPacked`, a cell has a bit for each of eight stretches of a band's rows.
template <class Key, bool IsPacked>
class HornerWorker {
 public:
  HornerWorker(const RankProblem& problem, const HornerPlan& plan, int width,
               std::atomic<bool>& needs_restoring)
      : problem_(problem),
        plan_(plan),
        codec_(problem, problem.rule.extreme() < 0),
        needs_restoring_(needs_restoring),
        ring_(problem.stencil, problem.stencil.axes[kZ].window, width),
        spare_(2, Band::cells_for(problem.stencil, width, 1)),
        sources_(plan.taps.size()) {}

  void operator()(const Band& whole) {
    Band band = whole;
    const int64_t stretch = ceil_div(whole.rows.end - whole.rows.begin, IsPacked ? 8 : 1);
    band.rows.end = band.rows.begin + stretch;
    const int64_t first_plane = band.z - problem_.stencil.axes[kZ].before;
    ring_.slide(
        band,
        [&](Key* row, int64_t plane, int64_t y) {
          if constexpr (IsPacked) {
            load_bits(row, whole, {first_plane + plane, y}, stretch);
          } else {
            load_row(row, band, {first_plane + plane, y});
          }
        },
        [&](int64_t y) {
          if constexpr (IsPacked) {
            combine(
                band, y, [](V bits) THOPS_INLINE_LAMBDA { return bits; }, nullptr);
            store_bits(whole, y, stretch);
          } else {
            store_row(band, y);
          }
        });
  }

 private:
  using V = Vector<Key>;

  Key* output_row(const Band& band, int64_t y) const {
    return static_cast<Key*>(problem_.output) + band.output_row(problem_.stencil, y);
  }

  // A NaN that is ignored gets the one key that no number has.
  void load_row(Key* row, const Band& band, RowRun position) const {
    if (!load_keys(row, 0, problem_, codec_, band, position)) return;
    if (!needs_restoring_.load(std::memory_order_relaxed)) needs_restoring_ = true;
    for (int x = 0, cells = problem_.rule.ignores_nan ? band.cells : 0; x < cells;
         x += kLanes<Key>) {
      const V keys = load(row + x);
      store(row + x, keys == kMaxKey<Key> ? broadcast(kMinKey<Key>) : keys);
    }
  }

  void store_row(const Band& band, int64_t y) {
    const WindowCodec<Key> codec = codec_;
    if (sizeof(Key) == 1 || !codec.is_floating())
      return combine(
          band, y, [=](V keys) THOPS_INLINE_LAMBDA { return codec.flip_only(keys); },
          output_row(band, y));
    // Both keys that NaNs get become NaNs again.
    const auto decode = [=](V keys) THOPS_INLINE_LAMBDA {
      const V number = greater(codec.flip_only(keys), broadcast<Key>(kMinKey<Key> + 1));
      return mirror_negative_floats(codec, number);
    };
    combine(band, y, decode, output_row(band, y));
  }

  // A set bit is the value that wins.
  void load_bits(Key* row, const Band& band, RowRun position, int64_t stretch) const {
    const Key winner = greater(codec_.encode(Key{0}), codec_.encode(Key{1}));
    const Key* keys = spare_[1];
    for (int bit = 0; bit < 8 && band.rows.begin + bit * stretch < band.rows.end; ++bit) {
      load_keys(spare_[1], 0, problem_, codec_, band, {position.z, position.y + bit * stretch});
      const V mask = broadcast(static_cast<Key>(1 << bit));
      for (int x = 0, cells = band.cells; x < cells; x += kLanes<Key>)
        store(row + x, (bit == 0 ? V{} : load(row + x)) | ((load(keys + x) == winner) & mask));
    }
  }

  void store_bits(const Band& band, int64_t y, int64_t stretch) const {
    const V if_set = broadcast<Key>(problem_.rule.extreme() > 0);
    for (int bit = 0; bit < 8 && y + bit * stretch < band.rows.end; ++bit) {
      const V mask = broadcast(static_cast<Key>(1 << bit));
      map_run(spare_[0], band.width, output_row(band, y + bit * stretch),
              [=](V bits) THOPS_INLINE_LAMBDA { return if_set ^ (((bits & mask) == 0) & 1); });
    }
  }

  // The results are what `finish` makes of the last pass. With no `output` they stay in spare_[0].
  template <class Finish>
  void combine(const Band& band, int64_t y, Finish finish, Key* output) {
    const Stencil& stencil = problem_.stencil;
    Key* const partial = spare_[0];
    for (size_t i = 0; i < sources_.size(); ++i) {
      const HornerPlan::Tap& tap = plan_.taps[i];
      sources_[i] = (tap.z == HornerPlan::kPartial ? partial : ring_.row(tap.z, tap.y)) + tap.x;
    }
    const Upcoming next_input(stencil, problem_.input, sizeof(Key), band,
                              band.z + stencil.axes[kZ].after(), y + stencil.axes[kY].after() + 1);
    const Upcoming next_output(problem_.output, band.output_row(stencil, y + 1), sizeof(Key));
    const Key* const* sources = sources_.data();
    const auto combine_at = [&](int x, int taps, Key* target, auto map) THOPS_INLINE_LAMBDA {
      V best[kGroupVectors];
      unroll<kGroupVectors>(
          [&](auto i) THOPS_INLINE_LAMBDA { best[i] = load(sources[0] + x + i * kLanes<Key>); });
      for (int tap = 1; tap < taps; ++tap) {
        unroll<kGroupVectors>([&](auto i) THOPS_INLINE_LAMBDA {
          const V keys = load(sources[tap] + x + i * kLanes<Key>);
          best[i] = IsPacked ? best[i] | keys : greater(best[i], keys);
        });
      }
      unroll<kGroupVectors>(
          [&](auto i) THOPS_INLINE_LAMBDA { store(target + x + i * kLanes<Key>, map(best[i])); });
    };
    const int width = band.width;
    for (const HornerPlan::Pass pass : std::span(plan_.passes).first(plan_.passes.size() - 1)) {
      for (int x = 0; x < width + pass.extra; x += kGroupLanes<Key>)
        combine_at(x, pass.taps, partial, [](V keys) THOPS_INLINE_LAMBDA { return keys; });
      sources += pass.taps;
    }
    // A last group that is not whole goes through the partial results.
    const int direct = output != nullptr ? width - width % kGroupLanes<Key> : 0;
    for (int x = 0, taps = plan_.passes.back().taps; x < width; x += kGroupLanes<Key>) {
      for (int line = 0; line < kGroupLanes<Key>; line += kCacheLineBytes / sizeof(Key))
        next_input.fetch(0, x + line), next_output.fetch(0, x + line);
      combine_at(x, taps, x < direct ? output : partial, finish);
    }
    if (output != nullptr && direct < width)
      copy_run(partial + direct, width - direct, output + direct);
  }

  const RankProblem& problem_;
  const HornerPlan& plan_;
  WindowCodec<Key> codec_;
  std::atomic<bool>& needs_restoring_;
  WindowRing<Key> ring_;
  Rows<Key> spare_;
  std::vector<const Key*> sources_;
};

template <class Key, bool IsPacked>
void filter_bands(const RankProblem& problem, std::atomic<bool>& needs_restoring) {
  const HornerPlan plan(problem.footprint);
  const Axis(&axes)[kAxes] = problem.stencil.axes;
  const int64_t rows = int64_t{axes[kZ].window} * axes[kY].window;
  // A small footprint waits for memory, which whole rows read and write the fastest.
  const bool takes_whole_rows =
      plan.taps.size() <= 20 && rows * axes[kX].size * sizeof(Key) <= 256 << 10;
  const int width =
      takes_whole_rows ? static_cast<int>(axes[kX].size) : band_width<Key>(problem.stencil, rows);
  const int64_t cost = std::ssize(plan.taps) * sizeof(Key) / (IsPacked ? 64 : 8) + 1;
  for_each_band(problem.stencil, width, 1, cost,
                [&] { return HornerWorker<Key, IsPacked>(problem, plan, width, needs_restoring); });
}

}  // namespace

void extremum_by_runs(const RankProblem& problem, std::atomic<bool>& needs_restoring) {
  with_key_type(problem.dtype,
                [&]<class Key>(Key) { filter_bands<Key, false>(problem, needs_restoring); });
}

void extremum_by_bits(const RankProblem& problem) {
  std::atomic<bool> unused = false;
  filter_bands<int8_t, true>(problem, unused);
}

}  // namespace thops::cpu::THOPS_ISA
