#pragma once

#include "core/filters/linear.h"

namespace thops {

// A separable filter whose weights differ between samples. The rest describes the first sample. The
// weights of the others follow its own, in the device's memory.
struct SamplesProblem : LinearProblem {
  int64_t samples;
  int64_t input_step;  // between samples, in elements

  // The smallest GPU has room for a tile of such windows.
  static bool takes(const Stencil& stencil) {
    const int height = stencil.axes[kY].window;
    return stencil.axes[kX].size < INT32_MAX && height <= 63 && stencil.axes[kZ].window <= 63 &&
           stencil.axes[kX].window <= (height == 1 ? 2047 : 63);
  }

  template <class Work>
  THOPS_INLINE const Work* weights_of_sample(int axis, int64_t sample) const {
    return static_cast<const Work*>(weights[axis].memory) + sample * weights[axis].count;
  }

  // The taps that count. Weights of zero at the ends would turn an infinity into NaN.
  template <class Work>
  THOPS_INLINE Range taps_of(int axis, const Work* list) const {
    const Axis& along = stencil.axes[axis];
    Range taps{0, along.window};
    while (taps.begin < along.before && list[taps.begin] == 0) ++taps.begin;
    while (taps.end > along.before + 1 && list[taps.end - 1] == 0) --taps.end;
    return taps;
  }
};

}  // namespace thops
