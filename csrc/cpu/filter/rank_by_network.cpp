// Each lane of a vector has a window of its own.
#include "core/filter/rank_network.h"
#include "cpu/filter/key_rows.h"
#include "cpu/filter/strategies.h"

namespace thops::cpu::THOPS_ISA {
namespace {

template <class Key>
struct RowJob {
  const Key* taps[kMaxNetworkWires];
  bool may_have_nan;
  Upcoming input;
  Upcoming output;
};

template <class Key, int N>
void select_row(Key* target, int count, const RowJob<Key>& job, const WindowRank& rule) {
  const NetworkRule<N, Key> network(rule);
  const auto select_all = [&, job](bool may_have_nan) THOPS_INLINE_LAMBDA {
    for (int x = 0; x < count; x += kLanes<Key>) {
      job.input.fetch(x, 1);
      job.output.fetch(x, 1);
      const auto load_tap = [&](int tap) THOPS_INLINE_LAMBDA { return load(job.taps[tap] + x); };
      store(target + x, network.template select<Vector<Key>>(load_tap, may_have_nan));
    }
  };
  // The usual case gets a loop without branches, which keeps the wires of small windows in
  // registers.
  if (N <= 25 && network.count == N && !job.may_have_nan) return select_all(false);
  select_all(job.may_have_nan);
}

template <class Key>
class NetworkWorker {
 public:
  NetworkWorker(const RankProblem& problem, int width, std::atomic<bool>& met_lossy)
      : problem_(problem),
        codec_(problem, false),
        met_lossy_(met_lossy),
        ring_(problem.stencil, problem.stencil.axes[kZ].window, width),
        results_(1, width) {
    with_network(problem.rule, [&](auto wires) { select_row_ = select_row<Key, wires>; });
  }

  void operator()(const Band& band) {
    const Axis(&axes)[kAxes] = problem_.stencil.axes;
    int64_t last_lossy = INT64_MIN;  // the position of a row
    const auto load = [&](Key* row, int64_t plane, int64_t y) {
      if (load_keys(row, problem_, codec_, band, band.z - axes[kZ].before + plane, y))
        last_lossy = y;
    };
    ring_.slide(band, load, [&](int64_t y) {
      const int64_t offset = band.output_row(problem_.stencil, y);
      RowJob<Key> job{{},
                      last_lossy >= y - axes[kY].before,
                      {problem_.stencil, problem_.input, sizeof(Key), band,
                       band.z + axes[kZ].after(), y + axes[kY].after() + 1},
                      {problem_.output, offset, sizeof(Key)}};
      const Key** next = job.taps;
      for (int plane = 0; plane < axes[kZ].window; ++plane) {
        for (int row = 0; row < axes[kY].window; ++row) {
          for (int x = 0; x < axes[kX].window; ++x) *next++ = ring_.row(plane, row) + x;
        }
      }
      select_row_(results_[0], band.width, job, problem_.rule);
      store_keys(static_cast<Key*>(problem_.output) + offset, codec_, results_[0], band.width);
    });
    if (last_lossy != INT64_MIN) met_lossy_ = true;
  }

 private:
  const RankProblem& problem_;
  WindowCodec<Key> codec_;
  std::atomic<bool>& met_lossy_;
  WindowRing<Key> ring_;
  Rows<Key> results_;
  decltype(&select_row<Key, 3>) select_row_ = nullptr;
};

}  // namespace

void rank_by_network(const RankProblem& problem, std::atomic<bool>& met_lossy) {
  with_key_type(problem.dtype, [&](auto type) {
    using Key = decltype(type);
    const Axis(&axes)[kAxes] = problem.stencil.axes;
    const int width = band_width<Key>(problem.stencil, axes[kZ].window * axes[kY].window);
    for_each_band(problem.stencil, width, problem.rule.count * sizeof(Key) / 2 + 1,
                  [&] { return NetworkWorker<Key>(problem, width, met_lossy); });
  });
}

}  // namespace thops::cpu::THOPS_ISA
