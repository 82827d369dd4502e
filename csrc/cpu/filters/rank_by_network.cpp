// Each lane of a vector has a window of its own.
#include "core/filters/rank_network.h"
#include "cpu/filters/key_rows.h"
#include "cpu/filters/plane_view.h"
#include "cpu/filters/strategies.h"
#include "cpu/filters/sweep.h"

namespace thops::cpu::THOPS_ISA {
namespace {

// Some rows of results, whose windows are all loaded.
template <class Key>
struct RowsJob {
  const Key* taps[kMaxNetworkWires];  // of a result in the first row of the buffer
  int64_t pitch;
  int first_row;
  RowSpan<Key> results;
  int count;
  int width;
  bool may_have_nan;
  Upcoming next_input;
  Upcoming next_output;
};

// The last vector of a row is moved back to end with it.
template <class Key, int N>
void select_rows(const RowsJob<Key>& job, const WindowRank& rule, const WindowCodec<Key> codec) {
  const NetworkRule<N, Key> network(rule);
  const auto select_all = [&, job](bool may_have_nan) THOPS_INLINE_LAMBDA {
    const int64_t last = greater(job.width - kLanes<Key>, 0);
    for (int row = 0; row < job.count; ++row) {
      for (int64_t next = 0; next < job.width; next += kLanes<Key>) {
        const int64_t x = lesser(next, last);
        job.next_input.fetch(row, x);
        job.next_output.fetch(row, x);
        const auto load_tap = [&, at = (job.first_row + row) * job.pitch +
                                       x](int tap) THOPS_INLINE_LAMBDA {
          // Fewer registers are better spent on the wires.
          return kVectorRegisters >= 32 ? load_once(job.taps[tap] + at) : load(job.taps[tap] + at);
        };
        const auto keys = network.template select<Vector<Key>>(load_tap, may_have_nan);
        store(job.results[row] + x, codec.flip_only(mirror_negative_floats(codec, keys)));
      }
    }
  };
  // The usual case gets a loop without branches, which keeps the wires of small windows in
  // registers.
  if (N <= 25 && network.count == N && !job.may_have_nan) return select_all(false);
  select_all(job.may_have_nan);
}

// The medians of two square windows, one a row below the other. They come from `load(row, column)`
// and go to `store(row, median)`.
template <int Side, class V, class Load, class Store>
THOPS_INLINE void select_pair(Load load, Store store) {
  if constexpr (Side == 3) {
    V triples[4][3];
    unroll<4>([&](auto i) THOPS_INLINE_LAMBDA {
      unroll<3>([&](auto j) THOPS_INLINE_LAMBDA { triples[i][j] = load(i, j); });
      sort_registers(triples[i]);
    });
    unroll<2>([&](auto i) THOPS_INLINE_LAMBDA {
      store(i, median_of_triples(triples[1], triples[2], triples[3 * i]));
    });
  } else {
    // Only the middle few of the common elements can be a median, and the others are forgotten
    // (Perrot, Domas and Couturier).
    constexpr int kCommon = Side * (Side - 1);
    V common[kCommon];
    unroll<kCommon>([&](auto i) THOPS_INLINE_LAMBDA { common[i] = load(1 + i / Side, i % Side); });
    sort_registers(common);
#pragma GCC unroll 1
    for (int row = 0; row < 2; ++row) {
      V wires[2 * Side + 1];
      unroll<Side + 1>([&](auto i) THOPS_INLINE_LAMBDA {
        wires[i] = common[(kCommon - Side - 1) / 2 + i];
        if constexpr (i < Side) wires[Side + 1 + i] = load(row * Side, i);
      });
      store(row, middle_wire(wires));
    }
  }
}

template <class Key, int Side>
void select_pairs_of_rows(const RowsJob<Key>& job, const WindowCodec<Key> codec) {
  using V = Vector<Key>;
  const int64_t last = greater(job.width - kLanes<Key>, 0);
  const int64_t pitch = job.pitch;
  const int64_t spacing = job.taps[1] - job.taps[0];
  for (int row = 0; row < job.count; row += 2) {
    const Key* const keys = job.taps[0] + (job.first_row + row) * pitch;
    const RowSpan<Key> results{job.results[row], job.results.pitch};
    const Upcoming input = job.next_input.from(row);
    const Upcoming output = job.next_output.from(row);
    for (int64_t next = 0, width = job.width; next < width; next += kLanes<Key>) {
      const int64_t x = lesser(next, last);
      select_pair<Side, V>(
          [&](int i, int j)
              THOPS_INLINE_LAMBDA { return load_once(keys + i * pitch + x + j * spacing); },
          [&](int i, V median) THOPS_INLINE_LAMBDA {
            input.fetch(i, x);
            output.fetch(i, x);
            store(results[i] + x, codec.flip_only(mirror_negative_floats(codec, median)));
          });
    }
  }
}

// It takes a few rows in a turn, so that short ones share the cost of each step. Their keys follow
// one another in a buffer, where taps are a fixed distance apart. When that is full it starts
// again.
template <class Key>
class NetworkWorker {
 public:
  NetworkWorker(const RankProblem& problem, int width, int spacing,
                std::atomic<bool>& needs_restoring)
      : problem_(problem),
        axes_(problem.stencil.axes),
        codec_(problem, false),
        needs_restoring_(needs_restoring),
        turn_(rows_in(4 << 10, width)),
        room_(axes_[kY].window == 1 ? turn_ : greater(rows_in(20 << 10, width), 4)),
        plane_rows_(room_ + axes_[kY].window - 1),
        keys_(int64_t{axes_[kZ].window} * plane_rows_,
              Band::cells_for(problem.stencil, width, spacing), axes_[kX].before * spacing) {
    with_network(problem.rule, [&](auto wires) { select_rows_ = select_rows<Key, wires>; });
    const int side = axes_[kX].window;
    if (axes_[kY].window == side && axes_[kZ].window == 1 && problem.footprint.count == 0 &&
        problem.rule.full_rank() == side * side / 2) {
      unroll<3>([&](auto i) {
        if (side == 3 + 2 * i) select_pairs_ = select_pairs_of_rows<Key, 3 + 2 * i>;
      });
    }
    const Key** next = job_.taps;
    const std::vector<FootprintRun> whole = runs_of(problem.stencil, nullptr);
    for (const FootprintRun& run :
         problem.footprint.count > 0 ? problem.footprint : Footprint(whole)) {
      for (int x = run.x; x < run.x + run.length; ++x)
        *next++ = keys_[run.z * plane_rows_ + run.y] + x * spacing;
    }
    job_.pitch = keys_.pitch();
  }

  void operator()(const Band& band) {
    int used = room_;
    int64_t last_lossy = INT64_MIN;  // a position that no row with a -0 or a NaN comes after
    for (int64_t y = band.rows.begin; y < band.rows.end; y += turn_, used += turn_) {
      const auto count = static_cast<int>(lesser<int64_t>(band.rows.end - y, turn_));
      if (used + count > room_) used = 0;
      const int kept = used == 0 ? 0 : axes_[kY].window - 1;
      const int64_t top = y - axes_[kY].before;
      const int rows = count + axes_[kY].window - 1;
      if (load_rows(band, used + kept, top + kept, rows - kept)) last_lossy = top + rows - 1;
      job_.first_row = used;
      job_.may_have_nan = last_lossy >= top;
      select(band, y, count);
    }
    if (last_lossy != INT64_MIN) needs_restoring_ = true;
  }

 private:
  static constexpr int kMostRows = 32;

  int rows_in(int64_t bytes, int width) const {
    const int64_t row_bytes =
        lesser<int64_t>(width, axes_[kX].size) * sizeof(Key) * axes_[kZ].window;
    return static_cast<int>(std::clamp<int64_t>(bytes / row_bytes / 2 * 2, 2, kMostRows));
  }

  // Of every plane. Returns whether they have a -0 or a NaN.
  bool load_rows(const Band& band, int first_row, int64_t y, int count) const {
    bool is_lossy = false;
    for (int plane = 0; plane < axes_[kZ].window; ++plane) {
      is_lossy |= load_keys(keys_[plane * plane_rows_ + first_row], keys_.pitch(), problem_, codec_,
                            band, {band.z - axes_[kZ].before + plane, y, count});
    }
    return is_lossy;
  }

  void select(const Band& band, int64_t y, int count) {
    const auto& [along_z, along_y, along_x] = axes_;
    const int64_t offset = band.output_row(problem_.stencil, y);
    const RowSpan<Key> output{static_cast<Key*>(problem_.output) + offset, along_y.output_stride};
    const int64_t next =
        band.input_row(problem_.stencil, band.z + along_z.after(), y + count + along_y.after());
    job_.next_input = {problem_.input, next, sizeof(Key), along_y.stride, along_x.stride};
    job_.next_output = {problem_.output, offset + count * output.pitch, sizeof(Key), output.pitch};
    job_.count = count;
    job_.width = band.width;
    Key narrow[kMostRows * kLanes<Key>];
    const bool is_narrow = band.width < kLanes<Key>;
    job_.results = is_narrow ? RowSpan<Key>{narrow, kLanes<Key>} : output;
    if (select_pairs_ != nullptr && count % 2 == 0 && !job_.may_have_nan) {
      select_pairs_(job_, codec_);
    } else {
      select_rows_(job_, problem_.rule, codec_);
    }
    for (int row = 0; row < count && is_narrow; ++row)
      store_first(output[row], load(job_.results[row]), band.width);
  }

  const RankProblem& problem_;
  const Axis (&axes_)[kAxes];
  WindowCodec<Key> codec_;
  std::atomic<bool>& needs_restoring_;
  int turn_;
  int room_;  // for rows of results
  int64_t plane_rows_;
  Rows<Key> keys_;
  RowsJob<Key> job_{};
  decltype(&select_rows<Key, 3>) select_rows_ = nullptr;
  decltype(&select_pairs_of_rows<Key, 3>) select_pairs_ = nullptr;  // for the median of a square
};

}  // namespace

void rank_by_network(const RankProblem& given, std::atomic<bool>& needs_restoring) {
  // The runs of a footprint lie along the axes as they were given.
  const PlaneView view = given.footprint.count > 0 ? PlaneView::unchanged(given.stencil)
                                                   : PlaneView::with_long_rows(given.stencil);
  RankProblem problem = given;
  problem.stencil = view.stencil;
  with_key_type(problem.dtype, [&](auto type) {
    using Key = decltype(type);
    const Axis(&axes)[kAxes] = problem.stencil.axes;
    const int width = band_width<Key>(problem.stencil, axes[kZ].window * axes[kY].window);
    for_each_band(
        problem.stencil, width, view.spacing, problem.rule.count * sizeof(Key) / 2 + 1,
        [&] { return NetworkWorker<Key>(problem, width, view.spacing, needs_restoring); });
  });
}

}  // namespace thops::cpu::THOPS_ISA
