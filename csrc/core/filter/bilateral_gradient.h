#pragma once

#include "core/filter/bilateral.h"

namespace thops {

// Multiplies by the filter's Jacobian or its transpose. All arrays are contiguous, and in the
// working type, so an offset in one holds in all. The filter has filled `output` and `weight_sums`.
struct BilateralGradientProblem : BilateralProblem {
  bool is_backward;
  const void* vector;
  void* product;
};

template <class Work>
struct BilateralGradientPixel : BilateralGradientProblem {
  THOPS_INLINE void operator()(const Pixel& pixel) const {
    const Colors<Work> colors{*this, pixel.image.input};
    for (int64_t first = 0; first < channels; first += kChannelsPerSweep) {
      Work sums[kChannelsPerSweep] = {};
      if (is_backward) {
        add_as_centre(colors, pixel, first, sums);
        add_as_neighbour(colors, pixel, first, sums);
      } else {
        add_tangents(colors, pixel, first, sums);
      }
      for_sweep_channels(first, channels, [&](auto i, int64_t c) THOPS_INLINE_LAMBDA {
        static_cast<Work*>(product)[pixel.output + c * channel_stride] = sums[i];
      });
    }
  }

 private:
  using Sums = Work[kChannelsPerSweep];

  // `offset` may be kNoSource, which reads as `constant`.
  THOPS_INLINE Work at(const void* array, int64_t image, int64_t offset, int64_t channel,
                       Work constant = 0) const {
    return offset == kNoSource
               ? constant
               : static_cast<const Work*>(array)[image + offset + channel * channel_stride];
  }

  THOPS_INLINE Work gap(int64_t image, int64_t neighbour, const void* centres, int64_t centre,
                        int64_t c) const {
    return at(input, image, neighbour, c, value) - at(centres, image, centre, c);
  }

  static THOPS_INLINE Work times_sign(Work amount, Work of) {
    return of > 0 ? amount : (of < 0 ? -amount : 0);
  }

  // A neighbour's share of a centre's result, and its derivative by their distance.
  struct Share {
    Work share;
    Work slope;
  };

  THOPS_INLINE Share share_of(const Colors<Work>& colors, int64_t centre, int64_t neighbour,
                              Work space) const {
    constexpr Work kTwoLn2 = 1.3862943611198906;
    Work distance = 0;
    for (int64_t c = 0; c < channels; ++c)
      distance += std::abs(gap(colors.image, neighbour, input, centre, c));
    const Work share = colors.weight(distance, space) / at(weight_sums, colors.image, centre, 0);
    return {share, share * distance * static_cast<Work>(color) * kTwoLn2};
  }

  // The loss's derivative by the distance of a pair.
  THOPS_INLINE Work pull(int64_t image, int64_t centre, int64_t neighbour, Work slope) const {
    Work sum = 0;
    for (int64_t c = 0; c < channels; ++c) {
      sum = std::fma(at(vector, image, centre, c), gap(image, neighbour, output, centre, c), sum);
    }
    return sum * slope;
  }

  THOPS_INLINE void add_tangents(const Colors<Work>& colors, const Pixel& pixel, int64_t first,
                                 Sums& sums) const {
    const int64_t image = colors.image;
    const int64_t centre = pixel.output - image;
    colors.for_each_neighbour(pixel, [&](int64_t neighbour, Work space) THOPS_INLINE_LAMBDA {
      const Share pair = share_of(colors, centre, neighbour, space);
      Work drift = 0;
      for (int64_t c = 0; c < channels; ++c) {
        drift += times_sign(at(vector, image, neighbour, c) - at(vector, image, centre, c),
                            gap(image, neighbour, input, centre, c));
      }
      for_sweep_channels(first, channels, [&](auto i, int64_t c) THOPS_INLINE_LAMBDA {
        sums[i] += pair.share * at(vector, image, neighbour, c) +
                   pair.slope * drift * gap(image, neighbour, output, centre, c);
      });
    });
  }

  THOPS_INLINE void add_as_centre(const Colors<Work>& colors, const Pixel& pixel, int64_t first,
                                  Sums& sums) const {
    const int64_t image = colors.image;
    const int64_t centre = pixel.output - image;
    colors.for_each_neighbour(pixel, [&](int64_t neighbour, Work space) THOPS_INLINE_LAMBDA {
      const Work amount =
          pull(image, centre, neighbour, share_of(colors, centre, neighbour, space).slope);
      for_sweep_channels(first, channels, [&](auto i, int64_t c) THOPS_INLINE_LAMBDA {
        sums[i] -= times_sign(amount, gap(image, neighbour, input, centre, c));
      });
    });
  }

  // Calls visit(offset, space exponent) for each centre along an axis whose window holds the pixel,
  // once per copy that it holds.
  template <class Visit>
  THOPS_INLINE void for_each_centre(const Pixel& pixel, int a, Visit visit) const {
    const Axis& axis = stencil.axes[a];
    const Copies copies(stencil.border, axis.size, pixel.at[a],
                        {-axis.before, axis.size + axis.after()});
    for (int64_t copy = 0; copy < copies.count(); ++copy) {
      const int64_t last = copies[copy] + axis.before;
      const int64_t end = lesser(last + 1, axis.size);
      for (int64_t centre = greater<int64_t>(last - axis.window + 1, 0); centre < end; ++centre) {
        visit(centre * axis.stride, space_exponent<Work>(a, static_cast<int>(last - centre)));
      }
    }
  }

  THOPS_INLINE void add_as_neighbour(const Colors<Work>& colors, const Pixel& pixel, int64_t first,
                                     Sums& sums) const {
    const int64_t image = colors.image;
    const int64_t neighbour = pixel.output - image;
    for_each_centre(pixel, kZ, [&](int64_t plane, Work space_z) THOPS_INLINE_LAMBDA {
      for_each_centre(pixel, kY, [&](int64_t row, Work space_y) THOPS_INLINE_LAMBDA {
        for_each_centre(pixel, kX, [&](int64_t column, Work space_x) THOPS_INLINE_LAMBDA {
          const int64_t centre = plane + row + column;
          const Share pair = share_of(colors, centre, neighbour, space_z + space_y + space_x);
          const Work amount = pull(image, centre, neighbour, pair.slope);
          for_sweep_channels(first, channels, [&](auto i, int64_t c) THOPS_INLINE_LAMBDA {
            sums[i] += pair.share * at(vector, image, centre, c) +
                       times_sign(amount, gap(image, neighbour, input, centre, c));
          });
        });
      });
    });
  }
};

}  // namespace thops
