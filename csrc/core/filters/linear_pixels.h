#pragma once

#include "core/filters/linear.h"

// The parts of a linear filter that both devices run a pixel at a time.
namespace thops {

// Reads pixels for a sum in the working type.
template <class Work>
struct PlainSamples {
  using Sum = Work;

  const LinearProblem& problem;
  int64_t image;
  Work constant;
  bool met_hazard = false;

  // `offset` may be kNoSource.
  THOPS_INLINE Work operator()(int64_t offset) {
    const Work number = problem.read(image, offset, constant);
    met_hazard |= problem.hazards.include(number);
    return number;
  }

  THOPS_INLINE Work finish(Sum sum) const { return problem.finish(sum); }
};

// Reads pixels for a sum that does not overflow: in double, and scaled down by a power of two.
template <class Work>
struct ShrunkSamples {
  using Sum = double;
  static constexpr double kShrink = 0x1p-128;

  const LinearProblem& problem;
  int64_t image;
  Work constant;
  bool met_huge = false;

  THOPS_INLINE double operator()(int64_t offset) {
    const Work number = problem.read(image, offset, constant);
    met_huge |= Hazards{Hazards::Kind::Huge}.include(number);
    return number * kShrink;
  }

  THOPS_INLINE Work finish(Sum sum) const {
    return static_cast<Work>(problem.finish(sum) / kShrink);
  }
};

// The filter's sum over the taps in `taps`, for the window at any position.
template <class Work, class Samples>
THOPS_INLINE auto correlate_at(Samples& samples, const int64_t (&at)[kAxes],
                               const Range (&taps)[kAxes]) {
  using Sum = typename Samples::Sum;
  const LinearProblem& problem = samples.problem;
  const Stencil& stencil = problem.stencil;
  const auto sample = [&](int z, int y, int x) THOPS_INLINE_LAMBDA {
    const int64_t row = stencil.row_offset(at[kZ] - stencil.axes[kZ].before + z,
                                           at[kY] - stencil.axes[kY].before + y);
    return samples(stencil.offset_in_row(row, at[kX] - stencil.axes[kX].before + x));
  };
  Sum total = -0.0;
  if (problem.is_dense) {
    const Work* weights = problem.weights_of<Work>(0);
    for (int z = taps[kZ].begin; z < taps[kZ].end; ++z) {
      for (int x = taps[kX].begin; x < taps[kX].end; ++x) {
        for (int y = taps[kY].begin; y < taps[kY].end; ++y) {
          const Sum weight =
              weights[(int64_t{z} * stencil.axes[kY].window + y) * stencil.axes[kX].window + x];
          if (weight != 0) total = std::fma(weight, sample(z, y, x), total);
        }
      }
    }
    return total;
  }
  for (int y = taps[kY].begin; y < taps[kY].end; ++y) {
    Sum row = -0.0;
    for (int x = taps[kX].begin; x < taps[kX].end; ++x) {
      Sum column = -0.0;
      for (int z = taps[kZ].begin; z < taps[kZ].end; ++z) {
        column = std::fma(Sum{problem.weight<Work>(kZ, z)}, sample(z, y, x), column);
      }
      row = std::fma(Sum{problem.weight<Work>(kX, x)}, column, row);
    }
    total = std::fma(Sum{problem.weight<Work>(kY, y)}, row, total);
  }
  return total;
}

template <class Work, class Samples>
THOPS_INLINE Work correlate_whole_window(Samples& samples, const int64_t (&at)[kAxes]) {
  const Axis(&axes)[kAxes] = samples.problem.stencil.axes;
  const Range taps[kAxes] = {{0, axes[kZ].window}, {0, axes[kY].window}, {0, axes[kX].window}};
  return samples.finish(correlate_at<Work>(samples, at, taps));
}

// Any window, with no scratch memory.
template <class Work>
struct CorrelatePixel : LinearProblem {
  THOPS_INLINE void operator()(const Pixel& pixel) const {
    PlainSamples<Work> samples{*this, pixel.image.input, constant<Work>()};
    write(pixel.output, correlate_whole_window<Work>(samples, pixel.at));
    if (samples.met_hazard) hazards.report();
  }
};

// Computes again those of kRows results in a column that a hazard may have spoilt. They share the
// sums of their rows. Its pixels' y counts such runs.
template <class Work>
struct RepairColumn : LinearProblem {
  static constexpr int kRows = 16;

  PixelSet runs() const {
    PixelSet set(stencil);
    set.counts[kY] = ceil_div(set.counts[kY], kRows);
    return set;
  }

  THOPS_INLINE void operator()(const Pixel& run) const {
    int64_t at[kAxes] = {run.at[kZ], run.at[kY] * kRows, run.at[kX]};
    const auto count = static_cast<int>(lesser<int64_t>(stencil.axes[kY].size - at[kY], kRows));
    const int64_t first = run.image.output + stencil.output_offset(at[kZ], at[kY], at[kX]);
    const int64_t step = stencil.axes[kY].output_stride;
    // Bit i of each of these stands for result i.
    uint32_t lost = 0;
    uint32_t nans = 0;
    for (int i = 0; i < count; ++i) {
      const Work result = read_result<Work>(first + i * step);
      lost |= uint32_t{!std::isfinite(result)} << i;
      nans |= uint32_t{std::isnan(result)} << i;
    }
    if (lost == 0) return;

    ShrunkSamples<Work> samples{*this, run.image.input, static_cast<Work>(value)};
    if (is_dense) {
      for (int i = 0; i < count; ++i, ++at[kY], samples.met_huge = false) {
        if ((lost >> i & 1) == 0) continue;
        const Work result = correlate_whole_window<Work>(samples, at);
        if (samples.met_huge) write(first + i * step, result);
      }
      return;
    }
    const int height = stencil.axes[kY].window;
    uint32_t spoilt = has_skipped_weights() ? nans : 0;
    double sums[kRows];
    for (double& sum : sums) sum = -0.0;
    for (int row = 0; row < count + height - 1; ++row, samples.met_huge = false) {
      const double row_sum = sum_row(samples, at, row);
      unroll<kRows>([&](auto i) THOPS_INLINE_LAMBDA {
        if (row < i || row >= i + height) return;
        sums[i] = add(weight<Work>(kY, row - i), row_sum, sums[i]);
        spoilt |= uint32_t{samples.met_huge} << i;
      });
    }
    for (int i = 0; i < count; ++i) {
      if (((lost & spoilt) >> i & 1) != 0) write(first + i * step, samples.finish(sums[i]));
    }
  }

 private:
  THOPS_INLINE bool skips(double factor) const {
    return factor == 0 && hazards.kind == Hazards::Kind::HugeOrNotFinite;
  }

  THOPS_INLINE double add(double factor, double number, double sum) const {
    return skips(factor) ? sum : std::fma(factor, number, sum);
  }

  THOPS_INLINE bool has_skipped_weights() const {
    for (int axis = 0; axis < kAxes; ++axis) {
      for (int tap = 0; tap < stencil.axes[axis].window; ++tap) {
        if (skips(weight<Work>(axis, tap))) return true;
      }
    }
    return false;
  }

  THOPS_INLINE double sum_row(ShrunkSamples<Work>& samples, const int64_t (&at)[kAxes],
                              int row) const {
    const Axis(&axes)[kAxes] = stencil.axes;
    double sum = -0.0;
    for (int x = 0; x < axes[kX].window; ++x) {
      double column = -0.0;
      for (int z = 0; z < axes[kZ].window; ++z) {
        const int64_t start =
            stencil.row_offset(at[kZ] - axes[kZ].before + z, at[kY] - axes[kY].before + row);
        column = add(weight<Work>(kZ, z),
                     samples(stencil.offset_in_row(start, at[kX] - axes[kX].before + x)), column);
      }
      sum = add(weight<Work>(kX, x), column, sum);
    }
    return sum;
  }
};

// Completes an adjoint: a pixel also collects what falls on its copies in the border.
template <class Work>
struct FoldBorderPixel : LinearProblem {
  THOPS_INLINE void operator()(const Pixel& pixel) const {
    PlainSamples<Work> plain{*this, pixel.image.input, 0};
    Work total = collect(plain, pixel);
    if (plain.met_hazard && !std::isfinite(total)) {
      ShrunkSamples<Work> shrunk{*this, pixel.image.input, 0};
      total = collect(shrunk, pixel);
    }
    static_cast<Work*>(output)[pixel.output] += total;
  }

 private:
  template <class Samples>
  THOPS_INLINE Work collect(Samples& samples, const Pixel& pixel) const {
    const auto copies_along = [&](int a) THOPS_INLINE_LAMBDA {
      const Axis& axis = stencil.axes[a];
      return Copies(stencil.border, axis.size, pixel.at[a],
                    {-axis.after(), axis.size + axis.before});
    };
    const Copies copies[kAxes] = {copies_along(kZ), copies_along(kY), copies_along(kX)};
    typename Samples::Sum total = 0;
    for (int64_t z = 0; z < copies[kZ].count(); ++z) {
      for (int64_t y = 0; y < copies[kY].count(); ++y) {
        for (int64_t x = 0; x < copies[kX].count(); ++x) {
          const int64_t at[kAxes] = {copies[kZ][z], copies[kY][y], copies[kX][x]};
          if (at[kZ] == pixel.at[kZ] && at[kY] == pixel.at[kY] && at[kX] == pixel.at[kX]) continue;
          const auto inside = [&](int a) THOPS_INLINE_LAMBDA {
            const Axis& axis = stencil.axes[a];
            const int64_t first = at[a] - axis.before;
            return Range{lesser<int64_t>(greater<int64_t>(-first, 0), axis.window),
                         lesser<int64_t>(axis.size - first, axis.window)};
          };
          total += correlate_at<Work>(samples, at, {inside(kZ), inside(kY), inside(kX)});
        }
      }
    }
    return samples.finish(total);
  }
};

}  // namespace thops
