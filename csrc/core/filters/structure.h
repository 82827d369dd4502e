#pragma once

#include "core/filters/footprint_pixels.h"
#include "core/filters/numbers.h"

namespace thops {

// The extremum of a window's elements plus the heights of a structure. All numbers are in the
// working type.
struct StructureProblem {
  Stencil stencil;
  Footprint footprint;
  bool works_in_double;
  bool is_minimum;
  bool ignores_nan;
  bool ignores_border;
  double value;  // of a constant border, and the result of an empty window
  const void* input;
  const void* heights;  // of the whole window, in row-major order
  void* output;
  // What differentiation needs, or null. An empty window has the tap after the last.
  int64_t* sources;
  int64_t* taps;
};

template <class V>
THOPS_INLINE auto is_number(V sum) {
  return sum == sum;  // NOLINT(misc-redundant-expression): false for NaN
}

template <bool IsMinimum, class V>
THOPS_INLINE auto is_better(V sum, V best) {
  return IsMinimum ? sum < best : sum > best;
}

// The first of equal sums wins. `V` is `Work` or a vector of it.
template <class V, class Work, bool IsMinimum, bool IgnoresNan>
class RunningExtremum {
 public:
  // These are two short chains, where a test of the best for NaN would make one long one.
  THOPS_INLINE void add(V sum) {
    best_ = is_better<IsMinimum>(sum, best_) ? sum : best_;
    telling_ = IgnoresNan ? (is_number(sum) ? sum : telling_) : (is_number(sum) ? telling_ : sum);
  }

  THOPS_INLINE V result() const { return is_number(telling_) ? best_ : telling_; }

 private:
  V best_ = V{} + static_cast<Work>(IsMinimum ? INFINITY : -INFINITY);
  V telling_ = V{} + static_cast<Work>(IgnoresNan ? NAN : 0);  // is NaN if the result is
};

// The first of equal sums wins, and so does the first NaN.
template <class Work, bool IsMinimum>
struct StructurePixel : StructureProblem {
  using Lane = Work;

  THOPS_INLINE void operator()(const Pixel& pixel) const {
    const Work* image = static_cast<const Work*>(input) + pixel.image.input;
    auto best = static_cast<Work>(value);
    WindowElement winner{kNoSource, {}, -1};
    search_footprint(stencil, footprint, ignores_border, pixel,
                     [&](const WindowElement& element) THOPS_INLINE_LAMBDA {
                       const Work sum = (element.offset == kNoSource ? static_cast<Work>(value)
                                                                     : image[element.offset]) +
                                        static_cast<const Work*>(heights)[element.tap];
                       if (winner.tap < 0 || displaces(sum, best)) best = sum, winner = element;
                       return false;
                     });
    static_cast<Work*>(output)[pixel.output] = best;
    if (sources != nullptr) sources[pixel.output] = winner.distance_from(stencil, pixel);
    if (taps != nullptr) taps[pixel.output] = winner.tap < 0 ? stencil.window_count() : winner.tap;
  }

  THOPS_INLINE bool has_interior() const {
    return stencil.axes[kX].stride == 1 && sources == nullptr && taps == nullptr;
  }

  template <class V>
  THOPS_INLINE void interior(const Pixel& pixel) const {
    const V extrema = ignores_nan ? inner_extrema<V, true>(pixel) : inner_extrema<V, false>(pixel);
    memcpy(static_cast<Work*>(output) + pixel.output, &extrema, sizeof extrema);
  }

 private:
  template <class V, bool IgnoresNan>
  THOPS_INLINE V inner_extrema(const Pixel& pixel) const {
    const Work* centre = static_cast<const Work*>(input) + input_offset(stencil, pixel);
    RunningExtremum<V, Work, IsMinimum, IgnoresNan> extrema;
    for_each_inner_tap(
        stencil, footprint, [&](int64_t offset, int tap, int64_t) THOPS_INLINE_LAMBDA {
          extrema.add(load_as<V>(centre + offset) + static_cast<const Work*>(heights)[tap]);
        });
    return extrema.result();
  }

  THOPS_INLINE bool displaces(Work sum, Work best) const {
    return is_better<IsMinimum>(sum, best) ||
           (is_number(sum) != is_number(best) && is_number(sum) == ignores_nan);
  }
};

template <class Body>
void with_structure_functor(const StructureProblem& problem, Body body) {
  with_work_type(problem.works_in_double, [&]<class Work>(Work) {
    if (problem.is_minimum) return body(StructurePixel<Work, true>{problem});
    body(StructurePixel<Work, false>{problem});
  });
}

}  // namespace thops
