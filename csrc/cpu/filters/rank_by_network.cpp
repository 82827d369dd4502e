// Each lane of a vector has a window of its own.
#include "core/filters/rank_network.h"
#include "cpu/filters/key_rows.h"
#include "cpu/filters/strategies.h"

namespace thops::cpu::THOPS_ISA {
namespace {

template <class Key>
struct RowJob {
  const Key* taps[kMaxNetworkWires];
  bool may_have_nan;
  const Key* next_input;
  const Key* next_output;
};

// `count` is at least a vector. The last one is moved back to end with the row.
template <class Key, int N>
void select_row(Key* target, int count, const RowJob<Key>& job, const WindowRank& rule,
                const WindowCodec<Key> codec) {
  const NetworkRule<N, Key> network(rule);
  const auto select_all = [&, job](bool may_have_nan) THOPS_INLINE_LAMBDA {
    for (int64_t next = 0; next < count; next += kLanes<Key>) {
      const int64_t x = lesser<int64_t>(next, count - kLanes<Key>);
      __builtin_prefetch(job.next_input + x, 0, 2);
      __builtin_prefetch(job.next_output + x, 0, 2);
      const auto load_tap = [&](int tap) THOPS_INLINE_LAMBDA {
        // Fewer registers are better spent on the wires.
        return kVectorRegisters >= 32 ? load_once(job.taps[tap] + x) : load(job.taps[tap] + x);
      };
      const auto keys = network.template select<Vector<Key>>(load_tap, may_have_nan);
      store(target + x, codec.flip_only(mirror_negative_floats(codec, keys)));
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
  NetworkWorker(const RankProblem& problem, int width, std::atomic<bool>& needs_restoring)
      : problem_(problem),
        codec_(problem, false),
        needs_restoring_(needs_restoring),
        ring_(problem.stencil, problem.stencil.axes[kZ].window, width) {
    with_network(problem.rule, [&](auto wires) { select_row_ = select_row<Key, wires>; });
  }

  void operator()(const Band& band) {
    const Axis(&axes)[kAxes] = problem_.stencil.axes;
    int64_t last_lossy = INT64_MIN;  // the position of a row
    const auto load = [&](Key* row, int64_t plane, int64_t y) {
      if (load_keys(row, 0, problem_, codec_, band, {band.z - axes[kZ].before + plane, y}))
        last_lossy = y;
    };
    ring_.slide(band, load, [&](int64_t y) {
      Key* const target = static_cast<Key*>(problem_.output) + band.output_row(problem_.stencil, y);
      const Upcoming input(problem_.stencil, problem_.input, sizeof(Key), band,
                           band.z + axes[kZ].after(), y + axes[kY].after() + 2);
      RowJob<Key> job;
      job.may_have_nan = last_lossy >= y - axes[kY].before;
      job.next_input = input.start_or(target);
      job.next_output = y + 1 < band.rows.end ? target + axes[kY].output_stride : target;
      const Key** next = job.taps;
      for (int plane = 0; plane < axes[kZ].window; ++plane) {
        for (int row = 0; row < axes[kY].window; ++row) {
          for (int x = 0; x < axes[kX].window; ++x) *next++ = ring_.row(plane, row) + x;
        }
      }
      if (band.width >= kLanes<Key>)
        return select_row_(target, band.width, job, problem_.rule, codec_);
      Key results[kLanes<Key>];
      select_row_(results, kLanes<Key>, job, problem_.rule, codec_);
      std::copy_n(results, band.width, target);
    });
    if (last_lossy != INT64_MIN) needs_restoring_ = true;
  }

 private:
  const RankProblem& problem_;
  WindowCodec<Key> codec_;
  std::atomic<bool>& needs_restoring_;
  WindowRing<Key> ring_;
  decltype(&select_row<Key, 3>) select_row_ = nullptr;
};

}  // namespace

void rank_by_network(const RankProblem& problem, std::atomic<bool>& needs_restoring) {
  with_key_type(problem.dtype, [&](auto type) {
    using Key = decltype(type);
    const Axis(&axes)[kAxes] = problem.stencil.axes;
    const int width = band_width<Key>(problem.stencil, axes[kZ].window * axes[kY].window);
    for_each_band(problem.stencil, width, problem.rule.count * sizeof(Key) / 2 + 1,
                  [&] { return NetworkWorker<Key>(problem, width, needs_restoring); });
  });
}

}  // namespace thops::cpu::THOPS_ISA
