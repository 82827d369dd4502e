#pragma once

#include "core/base/float_formats.h"
#include "core/filters/rank.h"

// The derivative of a filter that chooses: where each result came from, and the sum of what goes
// back there.
namespace thops {

// No border but the circular one brings a source nearer than it is.
inline int64_t farthest_source(const Stencil& stencil) {
  int64_t distance = 0;
  for (const Axis& axis : stencil.axes) {
    const bool wraps = stencil.border == Border::Circular && axis.window > 1;
    distance +=
        lesser<int64_t>(wraps ? axis.size : axis.reach(), axis.size - 1) * axis.output_stride;
  }
  return distance;
}

struct SourcesProblem : RankProblem {  // `output` holds the filter's results
  int64_t* sources;
  int extreme;  // 1 if those are known to be maxima, -1 if minima, and else 0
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

  using Lane = WideKey<Key>;

  THOPS_INLINE bool has_interior() const { return this->stencil.axes[kX].stride == 1; }

  // A result is a bit copy of its source, so no keys are needed. Going backwards leaves the first.
  template <class V>
  THOPS_INLINE void interior(const Pixel& pixel) const {
    constexpr int kCount = sizeof(V) / sizeof(Lane);  // NOLINT(bugprone-sizeof-expression)
    const auto& [along_z, along_y, along_x] = this->stencil.axes;
    const Key* centre = static_cast<const Key*>(this->input) + input_offset(this->stencil, pixel);
    const auto widened = [&](const Key* keys) THOPS_INLINE_LAMBDA {
      Lane lanes[kCount];
      for (int i = 0; i < kCount; ++i) lanes[i] = keys[i];
      return load_as<V>(lanes);
    };
    const V results = widened(&this->result_of(pixel));
    V first[kAxes] = {};
    for (int z = along_z.after(); z >= -along_z.before; --z) {
      for (int y = along_y.after(); y >= -along_y.before; --y) {
        const Key* row = centre + z * along_z.stride + y * along_y.stride;
        V in_row = V{} + INT32_MAX;
        for (int x = along_x.after(); x >= -along_x.before; --x)
          in_row = widened(row + x) == results ? V{} + x : in_row;
        first[kZ] = in_row == INT32_MAX ? first[kZ] : V{} + z;
        first[kY] = in_row == INT32_MAX ? first[kY] : V{} + y;
        first[kX] = in_row == INT32_MAX ? first[kX] : in_row;
      }
    }
    Lane offsets[kAxes][kCount];
    memcpy(offsets, first, sizeof offsets);
    for (int i = 0; i < kCount; ++i) {
      sources[pixel.output + i] =
          this->stencil.output_offset(offsets[kZ][i], offsets[kY][i], offsets[kX][i]);
    }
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

  using Lane = int64_t;

  THOPS_INLINE bool has_interior() const { return true; }

  template <class V>
  THOPS_INLINE void interior(const Pixel& pixel) const {
    constexpr int kCount = sizeof(V) / sizeof(Lane);  // NOLINT(bugprone-sizeof-expression)
    const Axis(&axes)[kAxes] = stencil.axes;
    using Bits = std::conditional_t<sizeof(Work) == 4, uint32_t, uint64_t>;
    Work sums[kCount] = {};
    for (int z = -axes[kZ].after(); z <= axes[kZ].before; ++z) {
      for (int y = -axes[kY].after(); y <= axes[kY].before; ++y) {
        const int64_t row = stencil.output_offset(z, y, 0);
        const int64_t* asked = sources + pixel.output + row;
        const Work* offered = static_cast<const Work*>(amounts) + pixel.output + row;
        for (int x = -axes[kX].after(); x <= axes[kX].before; ++x) {
#ifndef __CUDACC__
#pragma GCC unroll 1  // leaves the loop to the vectoriser
#endif
          for (int i = 0; i < kCount; ++i) {
            const Bits mask = asked[x + i] == -(row + x) ? ~Bits{0} : 0;
            sums[i] += bits_as<Work>(bits_as<Bits>(offered[x + i]) & mask);
          }
        }
      }
    }
    for (int i = 0; i < kCount; ++i) static_cast<Work*>(totals)[pixel.output + i] = sums[i];
  }

 private:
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
