// A minimum is the maximum of reversed keys.
#include "cpu/filters/key_rows.h"
#include "cpu/filters/strategies.h"
#include "cpu/filters/winner_steps.h"

namespace thops::cpu::THOPS_ISA {
namespace {

struct ExtremumProblem : RankProblem {
  DType output_dtype;
  bool is_reversed;
  std::atomic<bool>* needs_restoring;
};

struct Greater {
  template <class V>
  THOPS_INLINE static V of(V earlier, V later) {
    return greater(earlier, later);
  }
};

template <class Key>
class ExtremumSteps : public WinnerSteps<Key, Greater, ExtremumProblem> {
  using Base = WinnerSteps<Key, Greater, ExtremumProblem>;
  using Base::problem_;

 public:
  ExtremumSteps(const ExtremumProblem& problem, const SweepShape<Key>& shape)
      : Base(problem, shape), codec_(problem, problem.is_reversed) {}

  void load_rows(RowSpan<Key> rows, const Band& band, RowRun run) const {
    if (load_keys(rows.first, rows.pitch, problem_, codec_, band, run) &&
        !problem_.needs_restoring->load(std::memory_order_relaxed)) {
      *problem_.needs_restoring = true;
    }
  }

  void store_rows(const Band& band, int64_t y, RowSpan<Key> rows, int count) const {
    store_keys(static_cast<Key*>(problem_.output) + band.output_row(problem_.stencil, y),
               problem_.stencil.axes[kY].output_stride, codec_, rows.first, rows.pitch, count,
               band.width);
  }

 private:
  WindowCodec<Key> codec_;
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
  const bool is_tall = Steps::needs_own_pass_along_y(stencil);
  Buffer<std::byte> image;
  run_extremum_passes(problem, has_planes << kZ | is_tall << kY, run, [&](int64_t bytes) {
    image.reserve(bytes);
    return image.data();
  });
}

}  // namespace

void extremum_by_rows(const RankProblem& problem, std::atomic<bool>& needs_restoring) {
  ExtremumProblem clipped{problem, problem.dtype, problem.rule.is_minimum(), &needs_restoring};
  clipped.stencil = with_windows_clipped(problem.stencil);
  with_key_type(problem.dtype, [&](auto key) { filter_extremum<decltype(key)>(clipped); });
}

}  // namespace thops::cpu::THOPS_ISA
