#pragma once

#include "core/filters/rank_gradient.h"

// The parts of a filter with a footprint that both devices run a pixel at a time.
namespace thops {

struct WindowElement {
  int64_t offset;     // in the image, or kNoSource
  int64_t at[kAxes];  // its position
  int tap;            // its row-major place in the window

  // As kFromConstant describes.
  THOPS_INLINE int64_t distance_from(const Stencil& stencil, const Pixel& pixel) const {
    if (offset == kNoSource) return kFromConstant;
    return pixel.image.output - pixel.output +
           stencil.output_offset(stencil.source(kZ, at[kZ]), stencil.source(kY, at[kY]),
                                 stencil.source(kX, at[kX]));
  }
};

THOPS_INLINE int first_tap(const Stencil& stencil, const FootprintRun& run) {
  return (run.z * stencil.axes[kY].window + run.y) * stencil.axes[kX].window + run.x;
}

// Calls visit(element) in row-major order, until that returns true. Returns whether it did.
template <class Visit>
THOPS_INLINE bool search_footprint(const Stencil& stencil, Footprint footprint, bool ignores_border,
                                   const Pixel& pixel, Visit visit) {
  const Axis(&axes)[kAxes] = stencil.axes;
  for (const FootprintRun run : footprint) {
    WindowElement element{
        0,
        {pixel.at[kZ] - axes[kZ].before + run.z, pixel.at[kY] - axes[kY].before + run.y,
         pixel.at[kX] - axes[kX].before + run.x},
        first_tap(stencil, run)};
    const int64_t row = stencil.row_offset(element.at[kZ], element.at[kY]);
    for (int i = 0; i < run.length; ++i, ++element.at[kX], ++element.tap) {
      element.offset = stencil.offset_in_row(row, element.at[kX]);
      if ((element.offset != kNoSource || !ignores_border) && visit(element)) return true;
    }
  }
  return false;
}

// The same for a pixel whose window avoids the border, in rows of unit stride. It calls
// visit(the element's distance from the pixel in the input, its tap, its distance in the output).
template <class Visit>
THOPS_INLINE void for_each_inner_tap(const Stencil& stencil, Footprint footprint, Visit visit) {
  const Axis(&axes)[kAxes] = stencil.axes;
  for (const FootprintRun run : footprint) {
    const int z = run.z - axes[kZ].before;
    const int y = run.y - axes[kY].before;
    const int x = run.x - axes[kX].before;
    const int64_t first = z * axes[kZ].stride + y * axes[kY].stride + x;
    for (int i = 0; i < run.length; ++i)
      visit(first + i, first_tap(stencil, run) + i, stencil.output_offset(z, y, x) + i);
  }
}

// For a functor's `interior`.
template <class V, class Lane>
inline constexpr int kLanesOf = sizeof(V) / sizeof(Lane);  // NOLINT(bugprone-sizeof-expression)

template <class V, class Lane, class Element>
THOPS_INLINE V load_widened(const Element* elements) {
  if constexpr (std::is_same_v<V, Lane>) {
    return *elements;
  } else {
#ifndef __CUDACC__
    // NOLINTNEXTLINE(modernize-use-using): GCC needs it
    typedef Element Narrow __attribute__((vector_size(kLanesOf<V, Lane> * sizeof(Element))));
    Narrow narrow;
    memcpy(&narrow, elements, sizeof narrow);
    return __builtin_convertvector(narrow, V);
#endif
  }
}

template <class Lane, class V, class Element>
THOPS_INLINE void store_lanes(Element* target, V vector) {
  Lane lanes[kLanesOf<V, Lane>];
  memcpy(lanes, &vector, sizeof lanes);
  for (int i = 0; i < kLanesOf<V, Lane>; ++i) target[i] = static_cast<Element>(lanes[i]);
}

// Its footprint is in the device's memory.
template <class Key>
struct FootprintKeys : KeyedProblem<Key> {
  using KeyedProblem<Key>::KeyedProblem;

  template <class Visit>
  THOPS_INLINE void for_each_key(const Pixel& pixel, Visit visit) const {
    search_footprint(this->stencil, this->footprint, this->ignores_border, pixel,
                     [&](const WindowElement& element)
                         THOPS_INLINE_LAMBDA { return visit(key_of(pixel, element)), false; });
  }

  // The first that has the key of the pixel's result, or else one that stands for the constant.
  THOPS_INLINE WindowElement find_result(const Pixel& pixel, Footprint runs) const {
    const Key wanted = this->codec.encode(this->result_of(pixel));
    WindowElement found{kNoSource, {}, 0};
    search_footprint(this->stencil, runs, this->ignores_border, pixel,
                     [&](const WindowElement& element) THOPS_INLINE_LAMBDA {
                       if (key_of(pixel, element) != wanted) return false;
                       found = element;
                       return true;
                     });
    return found;
  }

  // Gives the result the bits of that element.
  THOPS_INLINE void restore_result(const Pixel& pixel, Footprint runs) const {
    const int64_t offset = find_result(pixel, runs).offset;
    this->result_of(pixel) =
        offset != kNoSource ? this->image_of(pixel)[offset] : static_cast<Key>(this->value_bits);
  }

  THOPS_INLINE void write_result(const Pixel& pixel, Key key) const {
    this->result_of(pixel) = this->codec.decode(key);
    if (sizeof(Key) > 1 && this->codec.is_floating() && (key == 0 || key == kMaxKey<Key>))
      restore_result(pixel, this->footprint);
  }

 private:
  THOPS_INLINE Key key_of(const Pixel& pixel, const WindowElement& element) const {
    bool is_lossy = false;
    return this->codec.read(this->image_of(pixel), element.offset, is_lossy);
  }
};

template <class Key>
struct FindSourceInFootprint : FootprintKeys<Key> {
  using Lane = WideKey<Key>;

  int64_t* sources;
  bool has_near_sources;

  explicit FindSourceInFootprint(const SourcesProblem& problem)
      : FootprintKeys<Key>(problem),
        sources(problem.sources),
        has_near_sources(farthest_source(problem.stencil) < INT32_MAX) {}

  THOPS_INLINE void operator()(const Pixel& pixel) const {
    sources[pixel.output] =
        this->find_result(pixel, this->footprint).distance_from(this->stencil, pixel);
  }

  THOPS_INLINE bool has_interior() const {
    return this->stencil.axes[kX].stride == 1 && has_near_sources;
  }

  // A result is a bit copy of its source, so no keys are needed. The first has the least distance.
  template <class V>
  THOPS_INLINE void interior(const Pixel& pixel) const {
    const Key* centre = static_cast<const Key*>(this->input) + input_offset(this->stencil, pixel);
    const V results = load_widened<V, Lane>(&this->result_of(pixel));
    const V none = V{} + INT32_MAX;
    V first = none;
    for_each_inner_tap(this->stencil, this->footprint,
                       [&](int64_t offset, int, int64_t distance) THOPS_INLINE_LAMBDA {
                         first = lesser<V>(first, load_widened<V, Lane>(centre + offset) == results
                                                      ? V{} + static_cast<Lane>(distance)
                                                      : none);
                       });
    store_lanes<Lane>(sources + pixel.output, first);
  }
};

// Any footprint, with no scratch memory.
template <class Key>
struct BisectFootprint : FootprintKeys<Key> {
  using FootprintKeys<Key>::FootprintKeys;

  THOPS_INLINE void operator()(const Pixel& pixel) const {
    const Key key = bisect_window(this->codec, this->rule, [&](auto visit) THOPS_INLINE_LAMBDA {
      this->for_each_key(pixel, [&](Key each) THOPS_INLINE_LAMBDA { visit(each, 1); });
    });
    this->write_result(pixel, key);
  }
};

}  // namespace thops
