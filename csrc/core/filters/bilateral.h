#pragma once

#include <cmath>

#include "core/base/math/exponential.h"
#include "core/filters/numbers.h"

// A neighbour's weight is 2^(the sum of space[a] * offset[a]^2 - (color * d)^2), where d is the L1
// distance of the colours. Scaling d before it is squared keeps tiny and huge colours in range.
// Results are the centre plus the weighted mean of the differences from it, so a flat region keeps
// its value exactly. Every strategy starts from the centre's weight of 1, and adds the other taps
// by rows, a plane at a time in the order of plane_in_turn.
namespace thops {

struct BilateralFactors {
  double color;
  double space[kAxes];
};

struct BilateralProblem : NumberImages {
  int64_t channels;
  int64_t channel_stride;
  int64_t output_channel_stride;
  BilateralFactors known_factors;
  const BilateralFactors* device_factors;  // in place of those, for sigmas on a GPU; else null

  // Null, or where each pixel's sum of weights goes, in the working type. It is laid out like the
  // output's first channel.
  void* weight_sums;

  template <class Work>
  THOPS_INLINE Work color() const {
    return static_cast<Work>(device_factors != nullptr ? device_factors->color
                                                       : known_factors.color);
  }

  template <class Work>
  THOPS_INLINE Work space(int axis) const {
    return static_cast<Work>(device_factors != nullptr ? device_factors->space[axis]
                                                       : known_factors.space[axis]);
  }

  template <class Work>
  THOPS_INLINE Work space_exponent(int axis, int tap) const {
    const auto offset = static_cast<Work>(tap - stencil.axes[axis].before);
    return space<Work>(axis) * offset * offset;
  }

  // The centre's plane comes first, as it has the colours to compare with.
  THOPS_INLINE int plane_in_turn(int turn) const {
    const Axis& axis = stencil.axes[kZ];
    return axis.before + turn - (turn > axis.after() ? axis.window : 0);
  }

  THOPS_INLINE bool is_centre(int z, int y, int x) const {
    return z == stencil.axes[kZ].before && y == stencil.axes[kY].before &&
           x == stencil.axes[kX].before;
  }
};

// A pixel's colour: its channels lie at `offset` in the image, or are all the border's constant.
template <class Work>
struct Colors {
  const BilateralProblem& problem;
  int64_t image;

  THOPS_INLINE Work operator()(int64_t offset, int64_t channel) const {
    return problem.read(image + channel * problem.channel_stride, offset,
                        static_cast<Work>(problem.value));
  }

  THOPS_INLINE int64_t offset_of(const int64_t (&at)[kAxes]) const {
    return problem.stencil.offset_in_row(problem.stencil.row_offset(at[kZ], at[kY]), at[kX]);
  }

  THOPS_INLINE Work distance(int64_t a, int64_t b) const {
    Work sum = 0;
    for (int64_t c = 0; c < problem.channels; ++c) sum += std::abs((*this)(a, c) - (*this)(b, c));
    return sum;
  }

  THOPS_INLINE Work weight(Work distance, Work space) const {
    const Work scaled = problem.color<Work>() * distance;
    return portable::exp2_of_gap(std::fma(-scaled, scaled, space));
  }

  // Calls visit(offset, space exponent) for the window's positions.
  template <class Visit>
  THOPS_INLINE void for_each_neighbour(const Pixel& pixel, Visit visit) const {
    for_each_tap(pixel, [&](int64_t offset, Work space, int, int, int)
                            THOPS_INLINE_LAMBDA { visit(offset, space); });
  }

  // The same, followed by the taps along z, y and x.
  template <class Visit>
  THOPS_INLINE void for_each_tap(const Pixel& pixel, Visit visit) const {
    const Stencil& stencil = problem.stencil;
    const auto position = [&](int a, int tap) THOPS_INLINE_LAMBDA {
      return pixel.at[a] - stencil.axes[a].before + tap;
    };
    for (int turn = 0; turn < stencil.axes[kZ].window; ++turn) {
      const int z = problem.plane_in_turn(turn);
      for (int y = 0; y < stencil.axes[kY].window; ++y) {
        const int64_t row = stencil.row_offset(position(kZ, z), position(kY, y));
        const Work space =
            problem.space_exponent<Work>(kZ, z) + problem.space_exponent<Work>(kY, y);
        for (int x = 0; x < stencil.axes[kX].window; ++x) {
          visit(stencil.offset_in_row(row, position(kX, x)),
                space + problem.space_exponent<Work>(kX, x), z, y, x);
        }
      }
    }
  }
};

// The channels whose sums one sweep of a window keeps in registers.
inline constexpr int kChannelsPerSweep = 4;

template <class Body>
THOPS_INLINE void for_sweep_channels(int64_t first, int64_t channels, Body body) {
  unroll<kChannelsPerSweep>([&](auto i) THOPS_INLINE_LAMBDA {
    if (first + i < channels) body(i, first + i);
  });
}

// Any window and any number of channels, with no scratch memory.
template <class Work>
struct BilateralPixel : BilateralProblem {
  THOPS_INLINE void operator()(const Pixel& pixel) const {
    const Colors<Work> colors{*this, pixel.image.input};
    const int64_t centre = colors.offset_of(pixel.at);
    for (int64_t first = 0; first < channels; first += kChannelsPerSweep) {
      Work total = 1;
      Work sums[kChannelsPerSweep] = {};
      colors.for_each_tap(
          pixel, [&](int64_t neighbour, Work space, int z, int y, int x) THOPS_INLINE_LAMBDA {
            if (is_centre(z, y, x)) return;
            const Work weight = colors.weight(colors.distance(neighbour, centre), space);
            total += weight;
            for_sweep_channels(first, channels, [&](auto i, int64_t c) THOPS_INLINE_LAMBDA {
              sums[i] = std::fma(weight, colors(neighbour, c) - colors(centre, c), sums[i]);
            });
          });
      for_sweep_channels(first, channels, [&](auto i, int64_t c) THOPS_INLINE_LAMBDA {
        write(pixel.output + c * output_channel_stride, colors(centre, c) + sums[i] / total);
      });
      if (weight_sums != nullptr) static_cast<Work*>(weight_sums)[pixel.output] = total;
    }
  }
};

}  // namespace thops
