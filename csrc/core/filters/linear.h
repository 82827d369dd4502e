#pragma once

#include <cmath>
#include <cstddef>

#include "core/filters/numbers.h"
#include "core/tuning/table.h"

// Every strategy gives the same bits, because each sum is one chain of fused multiply-adds that
// starts at -0. A separable filter sums along z, then x, then y. A dense one runs through z, x and
// y, with y innermost, and skips weights of zero. A result that this loses to an overflow, or to a
// zero times an infinity, is then repaired. Only the long windows of a box filter have another
// order, that of long_window.h.
namespace thops {

struct LinearProblem : NumberImages {
  static constexpr int kInlineBytes = 512;

  const TuningTable* tuning;
  bool is_dense;
  // The transpose of the filter: the weights come flipped, the stencil's windows mirrored, and the
  // output in the working type.
  bool is_adjoint;
  double divisor;  // of the final sum
  Hazards hazards;

  // In the working type: one list per axis, or a dense array in the first. A few travel in the
  // problem itself, which spares a GPU the upload.
  struct Weights {
    const void* memory;  // or null
    int inline_start;
    int64_t count;
  } weights[kAxes];
  bool weights_are_on_host;
  alignas(8) std::byte inline_weights[kInlineBytes];

  AxisSet summed = 0;    // by earlier passes
  AxisSet summing = 0;   // by this one: all that the filter has, unless it is split
  AxisSet long_box = 0;  // where the weights are all 1, and too many for a chain
  bool has_z_as_y = false;

  template <class Work>
  THOPS_INLINE const Work* weights_of(int axis) const {
    const void* memory = weights[axis].memory;
    const void* held = inline_weights + weights[axis].inline_start;
#if defined(__CUDA_ARCH__) && __CUDACC_VER_MAJOR__ == 12 && __CUDACC_VER_MINOR__ < 4
    // These compilers crash when they trace this pointer back to a kernel's parameter.
    asm("" : "+l"(held));
#endif
    return static_cast<const Work*>(memory != nullptr ? memory : held);
  }

  // The filter's axis that the stencil's stands for.
  THOPS_INLINE int own_axis(int axis) const {
    return has_z_as_y && axis != kX ? kY - axis : axis;
  }
  THOPS_INLINE bool sums_along(int axis) const {
    return (summing >> own_axis(axis) & 1) != 0;
  }

  THOPS_INLINE bool has_long_box() const {
    return (summing & long_box) != 0;
  }

  // The stencil's, if the filter has one sum and that is a long box.
  THOPS_INLINE int long_axis() const {
    return sums_along(kZ) ? kZ : (sums_along(kY) ? kY : kX);
  }

  template <class Work>
  THOPS_INLINE Work weight(int axis, int tap) const {
    return sums_along(axis) && long_box == 0 ? weights_of<Work>(own_axis(axis))[tap] : 1;
  }

  // What the earlier passes would have made of the constant border.
  template <class Work>
  THOPS_INLINE Work constant() const {
    auto level = static_cast<Work>(value);
    if (summed == 0 || stencil.border != Border::Constant) return level;
    for (int axis = kZ; axis <= kX; ++axis) {  // y is never an earlier pass
      if ((summed >> axis & 1) == 0) continue;
      if ((long_box >> axis & 1) != 0) {
        level *= static_cast<Work>(weights[axis].count);
        continue;
      }
      Work sum = -0.0;
      for (int tap = 0; tap < weights[axis].count; ++tap) {
        // The weights of a long box are all 1, and a GPU is not sent them.
        sum = std::fma(long_box != 0 ? Work{1} : weights_of<Work>(axis)[tap], level, sum);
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

// Whether the host can see that every weight of a separable filter along its own `axis` is 1.
bool has_only_ones(const LinearProblem& problem, int axis);

// Whether it is a box filter of integers whose sums are exact, and so the same in any order.
bool is_mean_of_integers(const LinearProblem& problem);

// The gradient of a dense filter's weights. Rows are cut into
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
  double value;  // of a constant border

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
