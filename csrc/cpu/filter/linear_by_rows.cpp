// Each step of a linear filter is a weighted sum of some rows, shifted or not.
#include <array>
#include <vector>

#include "cpu/filter/number_rows.h"
#include "cpu/filter/strategies.h"

namespace thops::cpu::THOPS_ISA {
namespace {

// `row(tap)` gives that tap's row.
template <class Work, class Row>
THOPS_INLINE void sum_rows(Work* target, int count, const Work* weights, int64_t taps, Row row,
                           Upcoming input = {}, Upcoming output = {}) {
  for (int x = 0; x < count; x += kGroupLanes<Work>) {
    input.fetch(x, kGroupLanes<Work>);
    output.fetch(x, kGroupLanes<Work>);
    Vector<Work> sums[kGroupVectors];
    unroll<kGroupVectors>([&](auto v) THOPS_INLINE_LAMBDA { sums[v] = broadcast<Work>(-0.0); });
    for (int64_t tap = 0; tap < taps; ++tap) {
      const Vector<Work> weight = broadcast(weights[tap]);
      const Work* source = row(tap) + x;
      unroll<kGroupVectors>([&](auto v) THOPS_INLINE_LAMBDA {
        sums[v] = fused_multiply_add(weight, load(source + v * kLanes<Work>), sums[v]);
      });
    }
    unroll<kGroupVectors>(
        [&](auto v) THOPS_INLINE_LAMBDA { store(target + x + v * kLanes<Work>, sums[v]); });
  }
}

Upcoming input_row(const LinearProblem& problem, const Band& band, int64_t y) {
  const Axis& along_z = problem.stencil.axes[kZ];
  return {
      problem.stencil, problem.input, width_of(problem.dtype), band, band.z + along_z.after(), y};
}

Upcoming output_row(const LinearProblem& problem, const Band& band, int64_t y) {
  return {problem.output, band.output_row(problem.stencil, y), width_of(problem.output_dtype)};
}

template <class Work>
void finish_row(const LinearProblem& problem, const Band& band, int64_t y, Work* sums) {
  if (problem.divisor != 1) {
    const auto divisor = static_cast<Work>(problem.divisor);
    for (int x = 0; x < band.width; x += kLanes<Work>) store(sums + x, load(sums + x) / divisor);
  }
  store_numbers(problem, band.output_row(problem.stencil, y), sums, band.width);
}

template <class Work>
class SeparableWorker {
 public:
  SeparableWorker(const LinearProblem& problem, int width)
      : problem_(problem),
        stencil_(problem.stencil),
        constant_(problem.constant<Work>()),
        loaded_(stencil_.axes[kZ].window, width + stencil_.axes[kX].window - 1),
        swept_(stencil_.axes[kY].window + 1, width),
        window_(2 * stencil_.axes[kY].window) {
    // Twice over, so that any window is a run of these.
    const int height = stencil_.axes[kY].window;
    for (int i = 0; i < 2 * height; ++i) window_[i] = swept_[i % height];
  }

  void operator()(const Band& band) {
    const Axis& along_y = stencil_.axes[kY];
    const int height = along_y.window;
    Work* sums = swept_[height];
    int top = 0;
    for (int64_t i = 0; i < band.rows.end - band.rows.begin + height - 1; ++i) {
      sweep_row(swept_[top], band, band.rows.begin - along_y.before + i);
      top = top + 1 == height ? 0 : top + 1;
      if (i < height - 1) continue;
      const int64_t y = band.rows.begin + i - (height - 1);
      if (problem_.sums_along(kY)) {
        sum_rows(
            sums, band.width, weights(kY), height,
            [rows = window_.data() + top](int64_t tap) THOPS_INLINE_LAMBDA { return rows[tap]; },
            {}, output_row(problem_, band, y));
      }
      finish_row(problem_, band, y, problem_.sums_along(kY) ? sums : swept_[0]);
    }
  }

 private:
  const Work* weights(int axis) const { return problem_.weights_of<Work>(problem_.own_axis(axis)); }

  void sweep_row(Work* target, const Band& band, int64_t y) {
    const Axis& along_z = stencil_.axes[kZ];
    for (int tap = 0; tap < along_z.window; ++tap) {
      load_numbers(loaded_[tap], problem_, band.image.input, band, band.z - along_z.before + tap, y,
                   constant_);
    }
    Work* row = loaded_[0];
    const int taps = stencil_.axes[kX].window;
    if (problem_.sums_along(kZ)) {
      sum_rows(row, band.width + taps - 1, weights(kZ), along_z.window,
               [row, pitch = loaded_.pitch()](int64_t tap)
                   THOPS_INLINE_LAMBDA { return row + tap * pitch; });
    }
    if (!problem_.sums_along(kX)) return void(std::copy_n(row, band.width, target));
    sum_rows(
        target, band.width, weights(kX), taps,
        [row](int64_t tap) THOPS_INLINE_LAMBDA { return row + tap; },
        input_row(problem_, band, y + 1));
  }

  const LinearProblem& problem_;
  const Stencil& stencil_;
  Work constant_;
  Rows<Work> loaded_;
  Rows<Work> swept_;  // and one for the sums
  std::vector<const Work*> window_;
};

template <class Work>
bool filter_separable(const LinearProblem& problem) {
  constexpr int kMaxFusedPlanes = 9;  // each plane is loaded once per tap
  const auto& [z, y, x] = problem.stencil.axes;
  const int width = band_width<Work>(problem.stencil, y.window + z.window);
  if (z.window > kMaxFusedPlanes || !Rows<Work>::fit(y.window + 1, width) ||
      !Rows<Work>::fit(z.window, width + x.window)) {
    return false;
  }
  for_each_band(problem.stencil, width, z.window + y.window + x.window,
                [&] { return SeparableWorker<Work>(problem, width); });
  return true;
}

// The weights of a dense filter that are not zero, in the order of its sum.
template <class Work>
struct DenseTaps {
  std::vector<Work> weights;
  std::vector<std::array<int, kAxes>> places;

  explicit DenseTaps(const LinearProblem& problem) {
    const auto& [along_z, along_y, along_x] = problem.stencil.axes;
    for (int z = 0; z < along_z.window; ++z) {
      for (int x = 0; x < along_x.window; ++x) {
        for (int y = 0; y < along_y.window; ++y) {
          const Work weight =
              problem.weights_of<Work>(0)[(z * along_y.window + y) * along_x.window + x];
          if (weight == 0) continue;
          weights.push_back(weight);
          places.push_back({z, y, x});
        }
      }
    }
  }
};

template <class Work>
class DenseWorker {
 public:
  DenseWorker(const LinearProblem& problem, const DenseTaps<Work>& taps, int width)
      : problem_(problem),
        taps_(taps),
        ring_(problem.stencil, problem.stencil.axes[kZ].window, width),
        sums_(1, width),
        rows_(taps.places.size()) {}

  void operator()(const Band& band) {
    const int64_t first_z = band.z - problem_.stencil.axes[kZ].before;
    const auto load = [&](Work* row, int64_t plane, int64_t y) {
      load_numbers(row, problem_, band.image.input, band, first_z + plane, y,
                   static_cast<Work>(problem_.value));
    };
    ring_.slide(band, load, [&](int64_t y) {
      for (size_t i = 0; i < rows_.size(); ++i) {
        const auto& place = taps_.places[i];
        rows_[i] = ring_.row(place[kZ], place[kY]) + place[kX];
      }
      sum_rows(
          sums_[0], band.width, taps_.weights.data(), std::ssize(rows_),
          [rows = rows_.data()](int64_t tap) THOPS_INLINE_LAMBDA { return rows[tap]; },
          input_row(problem_, band, y + problem_.stencil.axes[kY].after() + 1),
          output_row(problem_, band, y));
      finish_row(problem_, band, y, sums_[0]);
    });
  }

 private:
  const LinearProblem& problem_;
  const DenseTaps<Work>& taps_;
  WindowRing<Work> ring_;
  Rows<Work> sums_;
  std::vector<const Work*> rows_;
};

template <class Work>
bool filter_dense(const LinearProblem& problem) {
  const auto& [z, y, x] = problem.stencil.axes;
  const int width = band_width<Work>(problem.stencil, int64_t{y.window} * z.window);
  if (!WindowRing<Work>::fits(problem.stencil, z.window, width)) return false;
  const DenseTaps<Work> taps(problem);
  for_each_band(problem.stencil, width, problem.stencil.window_count(),
                [&] { return DenseWorker<Work>(problem, taps, width); });
  return true;
}

}  // namespace

bool linear_by_rows(const LinearProblem& problem) {
  if (problem.is_dense)
    return problem.works_in_double ? filter_dense<double>(problem) : filter_dense<float>(problem);
  return problem.works_in_double ? filter_separable<double>(problem)
                                 : filter_separable<float>(problem);
}

}  // namespace thops::cpu::THOPS_ISA
