#include "cpu/filters/number_rows.h"
#include "cpu/filters/strategies.h"
#include "cpu/runtime/kernels.h"

namespace thops::cpu::THOPS_ISA {
namespace {

constexpr int kSegment = WeightGradientProblem::kLanes;
constexpr int kWidth = 16 * kSegment;

// Adds to a segment's `sums`. Lanes past `count` must stay as they are, whatever `values` has
// there.
template <class Work>
void add_products(Work* sums, const Work* grads, const Work* values, int count) {
  constexpr int kVectors = kSegment / kLanes<Work>;
  Vector<Work> held[kVectors];
  unroll<kVectors>([&](auto v) THOPS_INLINE_LAMBDA { held[v] = load(sums + v * kLanes<Work>); });
  int x = 0;
  for (; x + kSegment <= count; x += kSegment) {
    unroll<kVectors>([&](auto v) THOPS_INLINE_LAMBDA {
      const int at = x + v * kLanes<Work>;
      held[v] = fused_multiply_add(load(grads + at), load(values + at), held[v]);
    });
  }
  unroll<kVectors>([&](auto v) THOPS_INLINE_LAMBDA { store(sums + v * kLanes<Work>, held[v]); });
  for (int lane = 0; x + lane < count; ++lane)
    sums[lane] = std::fma(grads[x + lane], values[x + lane], sums[lane]);
}

template <class Work>
void sum_groups(const WeightGradientProblem& problem) {
  const Stencil& stencil = problem.stencil;
  const Axis& along_z = stencil.axes[kZ];
  const Axis& along_y = stencil.axes[kY];
  const int taps = stencil.axes[kX].window;
  const int64_t tap_rows = int64_t{along_z.window} * along_y.window;
  const NumberImages images{stencil,          problem.input,           nullptr, kWorkDType<Work>,
                            kWorkDType<Work>, problem.works_in_double, 0};
  const PixelSet all(stencil);
  const int64_t grain = grain_for(problem.segments_per_group * kSegment * taps, 64 << 10);
  parallel_for(problem.groups * tap_rows, grain, [&](int64_t begin, int64_t end) {
    const Rows<Work> loaded(1, kWidth + taps - 1);
    for (int64_t task = begin; task < end; ++task) {
      const int64_t group = task / tap_rows;
      const int64_t tap_row = task % tap_rows;
      const auto sums = [&](int tap) {
        return static_cast<Work*>(problem.partials) +
               ((tap_row * taps + tap) * problem.groups + group) * kSegment;
      };
      for (int tap = 0; tap < taps; ++tap) std::fill_n(sums(tap), kSegment, 0);
      Band band;
      problem.for_each_piece(all, group, [&](const Pixel& start, Range columns) {
        for (int64_t x = columns.begin; x < columns.end; x += kWidth) {
          band.set_columns(stencil, x, static_cast<int>(lesser<int64_t>(columns.end - x, kWidth)));
          load_numbers<Work>(loaded[0], 0, images, start.image.input, band,
                             {start.at[kZ] - along_z.before + tap_row / along_y.window,
                              start.at[kY] - along_y.before + tap_row % along_y.window},
                             static_cast<Work>(problem.value));
          const Work* grads = static_cast<const Work*>(problem.grad) + start.output + x;
          for (int tap = 0; tap < taps; ++tap)
            add_products(sums(tap), grads, loaded[0] + tap, band.width);
        }
      });
    }
  });
}

}  // namespace

void weight_gradient(const WeightGradientProblem& problem) {
  with_work_type(problem.works_in_double, [&](auto work) { sum_groups<decltype(work)>(problem); });
}

}  // namespace thops::cpu::THOPS_ISA
