#pragma once

#include "core/filter/rank.h"

// The derivative of a filter that chooses: where each result came from, and the sum of what goes
// back there.
namespace thops {

// A source is stored as its row-major distance from the result, which no batch dim changes.
inline constexpr int64_t kFromConstant = INT64_MIN;

struct SourcesProblem : RankProblem {  // `output` holds the filter's results
  int64_t* sources;
};

template <class Key>
struct FindSource : KeyedProblem<Key> {
  int64_t* sources;

  explicit FindSource(const SourcesProblem& problem)
      : KeyedProblem<Key>(problem), sources(problem.sources) {}

  THOPS_INLINE void operator()(const Pixel& pixel) const {
    int64_t at[kAxes];
    sources[pixel.output] = this->find_first(pixel, this->codec.encode(this->result_of(pixel)), at)
                                ? pixel.image.output +
                                      this->stencil.output_offset(at[kZ], at[kY], at[kX]) -
                                      pixel.output
                                : kFromConstant;
  }
};

// All arrays are contiguous.
struct ScatterProblem {
  Stencil stencil;
  bool works_in_double;
  const void* amounts;
  const int64_t* sources;
  void* totals;
};

// A pixel asks its neighbours, so the additions have a fixed order, which atomics would not give.
template <class Work>
struct CollectPixel : ScatterProblem {
  THOPS_INLINE void operator()(const Pixel& pixel) const {
    const Range planes = askable(pixel, kZ);
    const Range rows = askable(pixel, kY);
    const Range columns = askable(pixel, kX);
    Work total = 0;
    for (int64_t z = planes.begin; z < planes.end; ++z) {
      for (int64_t y = rows.begin; y < rows.end; ++y) {
        const int64_t row =
            pixel.image.output + stencil.output_offset(wrapped(kZ, z), wrapped(kY, y), 0);
        for (int64_t x = columns.begin; x < columns.end; ++x) {
          const int64_t neighbour = row + wrapped(kX, x);
          if (sources[neighbour] == pixel.output - neighbour)
            total += static_cast<const Work*>(amounts)[neighbour];
        }
      }
    }
    static_cast<Work*>(totals)[pixel.output] = total;
  }

 private:
  // No border but the circular one brings a source nearer than it is.
  THOPS_INLINE Range askable(const Pixel& pixel, int a) const {
    const Axis& axis = stencil.axes[a];
    const Range near = {pixel.at[a] - axis.reach(), pixel.at[a] + axis.reach() + 1};
    if (stencil.border != Border::Circular)
      return {greater<int64_t>(near.begin, 0), lesser(near.end, axis.size)};
    return near.end - near.begin < axis.size ? near : Range{0, axis.size};
  }

  THOPS_INLINE int64_t wrapped(int a, int64_t position) const {
    const int64_t size = stencil.axes[a].size;
    return position < 0 ? position + size : (position < size ? position : position - size);
  }
};

}  // namespace thops
