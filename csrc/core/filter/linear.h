#pragma once

#include <cmath>
#include <cstddef>

#include "core/filter/numbers.h"
#include "core/tuning.h"

// Every strategy gives the same bits, because each sum is one chain of fused multiply-adds that
// starts at -0. A separable filter sums along z, then x, then y. A dense one runs through z, x and
// y, with y innermost, and skips weights of zero.
namespace thops {

struct LinearProblem : NumberImages {
  static constexpr int kInlineBytes = 512;

  const TuningTable* tuning;
  bool is_dense;
  // The transpose of the filter: the weights come flipped, the stencil's windows mirrored, and the
  // output in the working type.
  bool is_adjoint;
  double divisor;  // of the final sum

  // In the working type: one list per axis, or a dense array in the first. A few travel in the
  // problem itself, which spares a GPU the upload.
  struct Weights {
    const void* memory;  // or null
    int inline_start;
    int64_t count;
  } weights[kAxes];
  bool weights_are_on_host;
  alignas(8) std::byte inline_weights[kInlineBytes];

  AxisSet summed = 0;   // by earlier passes
  AxisSet summing = 0;  // by this one: all that the filter has, unless it is split
  bool has_z_as_y = false;

  template <class Work>
  THOPS_INLINE const Work* weights_of(int axis) const {
    const void* memory = weights[axis].memory;
    return static_cast<const Work*>(
        memory != nullptr ? memory : inline_weights + weights[axis].inline_start);
  }

  // The filter's axis that the stencil's stands for.
  THOPS_INLINE int own_axis(int axis) const { return has_z_as_y && axis != kX ? kY - axis : axis; }
  THOPS_INLINE bool sums_along(int axis) const { return (summing >> own_axis(axis) & 1) != 0; }

  template <class Work>
  THOPS_INLINE Work weight(int axis, int tap) const {
    return sums_along(axis) ? weights_of<Work>(own_axis(axis))[tap] : 1;
  }

  // What the earlier passes would have made of the constant border.
  template <class Work>
  THOPS_INLINE Work constant() const {
    auto level = static_cast<Work>(value);
    if (summed == 0 || stencil.border != Border::Constant) return level;
    for (int axis = kZ; axis <= kX; ++axis) {  // y is never an earlier pass
      if ((summed >> axis & 1) == 0) continue;
      Work sum = -0.0;
      for (int tap = 0; tap < weights[axis].count; ++tap) {
        sum = std::fma(weights_of<Work>(axis)[tap], level, sum);
      }
      level = sum;
    }
    return level;
  }

  template <class Work>
  THOPS_INLINE Work finish(Work sum) const {
    return divisor == 1 ? sum : sum / static_cast<Work>(divisor);
  }

  template <class Work, int N>
  THOPS_INLINE void finish(Work (&sums)[N]) const {
    if (divisor == 1) return;
    unroll<N>([&](auto i) THOPS_INLINE_LAMBDA { sums[i] /= static_cast<Work>(divisor); });
  }

  // A pass along z alone is one along y, which the tiles do better.
  LinearProblem with_z_as_y() const {
    LinearProblem turned = *this;
    std::swap(turned.stencil.axes[kZ], turned.stencil.axes[kY]);
    turned.has_z_as_y = true;
    return turned;
  }

  // The part of a separable filter along `axes`, between two images in the working type. Null
  // stands for the filter's own input or output.
  template <class Work>
  LinearProblem pass(AxisSet before, AxisSet axes, const Work* from, Work* to) const {
    LinearProblem part = *this;
    part.stencil = stencil.pass(axes, from == nullptr);
    part.summed = before;
    part.summing = axes;
    if (from != nullptr) part.input = from, part.dtype = kWorkDType<Work>;
    if (to != nullptr) part.output = to, part.output_dtype = kWorkDType<Work>, part.divisor = 1;
    return part;
  }

  // The part of an adjoint that no border takes part in.
  LinearProblem with_zero_border() const {
    LinearProblem inner = *this;
    inner.stencil.border = Border::Constant;
    inner.value = 0;
    return inner;
  }
};

// Runs a filter in as few passes as `in_tiles` takes. `by_pixels` takes any.
template <class Work, class InTiles, class ByPixels, class NewImage>
void run_in_passes(const LinearProblem& problem, InTiles in_tiles, ByPixels by_pixels,
                   NewImage new_image) {
  if (in_tiles(problem)) return;
  if (problem.is_dense) return by_pixels(problem);
  const Work* from = nullptr;
  AxisSet done = 0;
  for (const int axis : {kZ, kX, kY}) {
    if (!problem.sums_along(axis)) continue;
    const AxisSet rest = problem.summing & ~done;
    if (done != 0 && in_tiles(problem.pass<Work>(done, rest, from, nullptr))) return;
    Work* to = rest == 1U << axis ? nullptr : new_image();
    const LinearProblem part = problem.pass(done, 1U << axis, from, to);
    if (!in_tiles(part)) by_pixels(part);
    from = to;
    done |= 1U << axis;
  }
}

// The filter's sum over the taps in `taps`, for the window at any position.
template <class Work>
THOPS_INLINE Work correlate_at(const LinearProblem& problem, int64_t image,
                               const int64_t (&at)[kAxes], const Range (&taps)[kAxes],
                               Work constant) {
  const Stencil& stencil = problem.stencil;
  const auto sample = [&](int z, int y, int x) THOPS_INLINE_LAMBDA {
    const int64_t row = stencil.row_offset(at[kZ] - stencil.axes[kZ].before + z,
                                           at[kY] - stencil.axes[kY].before + y);
    return problem.read(image, stencil.offset_in_row(row, at[kX] - stencil.axes[kX].before + x),
                        constant);
  };
  Work total = -0.0;
  if (problem.is_dense) {
    const Work* weights = problem.weights_of<Work>(0);
    for (int z = taps[kZ].begin; z < taps[kZ].end; ++z) {
      for (int x = taps[kX].begin; x < taps[kX].end; ++x) {
        for (int y = taps[kY].begin; y < taps[kY].end; ++y) {
          const Work weight =
              weights[(int64_t{z} * stencil.axes[kY].window + y) * stencil.axes[kX].window + x];
          if (weight != 0) total = std::fma(weight, sample(z, y, x), total);
        }
      }
    }
    return total;
  }
  for (int y = taps[kY].begin; y < taps[kY].end; ++y) {
    Work row = -0.0;
    for (int x = taps[kX].begin; x < taps[kX].end; ++x) {
      Work column = -0.0;
      for (int z = taps[kZ].begin; z < taps[kZ].end; ++z) {
        column = std::fma(problem.weight<Work>(kZ, z), sample(z, y, x), column);
      }
      row = std::fma(problem.weight<Work>(kX, x), column, row);
    }
    total = std::fma(problem.weight<Work>(kY, y), row, total);
  }
  return total;
}

// Any window, with no scratch memory.
template <class Work>
struct CorrelatePixel : LinearProblem {
  THOPS_INLINE void operator()(const Pixel& pixel) const {
    const Range taps[kAxes] = {
        {0, stencil.axes[kZ].window}, {0, stencil.axes[kY].window}, {0, stencil.axes[kX].window}};
    write(pixel.output,
          finish(correlate_at(*this, pixel.image.input, pixel.at, taps, constant<Work>())));
  }
};

// Completes an adjoint: a pixel also collects what falls on its copies in the border.
template <class Work>
struct FoldBorderPixel : LinearProblem {
  THOPS_INLINE void operator()(const Pixel& pixel) const {
    const auto copies_along = [&](int a) THOPS_INLINE_LAMBDA {
      const Axis& axis = stencil.axes[a];
      return Copies(stencil.border, axis.size, pixel.at[a],
                    {-axis.after(), axis.size + axis.before});
    };
    const Copies copies[kAxes] = {copies_along(kZ), copies_along(kY), copies_along(kX)};
    Work total = 0;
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
          total += correlate_at<Work>(*this, pixel.image.input, at,
                                      {inside(kZ), inside(kY), inside(kX)}, 0);
        }
      }
    }
    static_cast<Work*>(output)[pixel.output] += finish(total);
  }
};

// `in_tiles(pass)` returns false for a pass that it does not take. `on_pixels(functor, set)` calls
// a functor on those pixels. `new_image` returns scratch memory for one, and is called at most
// twice.
template <class Work, class InTiles, class OnPixels, class NewImage>
void run_linear_filter(const LinearProblem& problem, InTiles in_tiles, OnPixels on_pixels,
                       NewImage new_image) {
  run_in_passes<Work>(
      problem.is_adjoint ? problem.with_zero_border() : problem,
      [&](const LinearProblem& part) {
        return in_tiles(!part.is_dense && part.summing == 1U << kZ ? part.with_z_as_y() : part);
      },
      [&](const LinearProblem& part) {
        on_pixels(CorrelatePixel<Work>{part}, PixelSet(part.stencil));
      },
      new_image);
  if (!problem.is_adjoint || problem.stencil.border == Border::Constant) return;
  for_each_edge(problem.stencil,
                [&](const PixelSet& edge) { on_pixels(FoldBorderPixel<Work>{problem}, edge); });
}

// The gradient of a dense filter's weights, under a border whose constant is 0. Rows are cut into
// segments of kLanes pixels. Each lane sums its pixel of `segments_per_group` consecutive segments,
// which leaves `partials` of shape (window, groups, kLanes).
struct WeightGradientProblem {
  static constexpr int kLanes = 64;

  Stencil stencil;
  bool works_in_double;  // which is the type of all three arrays
  const void* input;
  const void* grad;  // laid out like an output
  void* partials;
  int64_t segments_per_row;
  int64_t segments_per_group;
  int64_t groups;

  // Calls visit(first pixel of a row, its columns) for the rows that a group has a piece of.
  template <class Visit>
  THOPS_INLINE void for_each_piece(const PixelSet& all, int64_t group, Visit visit) const {
    int64_t row = quotient(group * segments_per_group, segments_per_row);
    int64_t first = group * segments_per_group - row * segments_per_row;
    for (int64_t left = segments_per_group; left > 0 && row < all.rows(stencil); ++row, first = 0) {
      const int64_t end = lesser(first + left, segments_per_row);
      visit(all.row_start(stencil, row),
            Range{first * kLanes, lesser(end * kLanes, all.counts[kX])});
      left -= end - first;
    }
  }
};

}  // namespace thops
