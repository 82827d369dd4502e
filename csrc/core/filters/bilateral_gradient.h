#pragma once

#include "core/filters/bilateral.h"

namespace thops {

// Multiplies by the filter's Jacobian or its transpose, or without a `vector` gives the derivative
// by the logarithm of one sigma. All arrays are contiguous, and in the
// working type, so an offset in one holds in all. The filter has filled `output` and `weight_sums`.
struct BilateralGradientProblem : BilateralProblem {
  bool is_backward;
  const void* vector;
  void* product;
  int sigma_axis;  // kAxes stands for sigma_color
};

template <class Work>
struct BilateralGradientPixel : BilateralGradientProblem {
  THOPS_INLINE void operator()(const Pixel& pixel) const {
    const Colors<Work> colors{*this, pixel.image.input};
    for (int64_t first = 0; first < channels; first += kChannelsPerSweep) {
      Work sums[kChannelsPerSweep] = {};
      if (vector == nullptr) {
        add_by_sigma(colors, pixel, first, sums);
      } else if (is_backward) {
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

  using Lane = Work;

  THOPS_INLINE bool has_interior() const { return is_backward && (channels == 1 || channels == 3); }

  template <class V>
  THOPS_INLINE void interior(const Pixel& pixel) const {
    if (channels == 1) return pull_back<V, 1>(pixel.output);
    pull_back<V, 3>(pixel.output);
  }

 private:
  using Sums = Work[kChannelsPerSweep];
  static constexpr Work kTwoLn2 = 1.3862943611198906;
  // A scaled distance at which the weight is 0. An infinite one would turn that into NaN.
  static constexpr Work kFar = 64;

  // Away from the border two pixels give each other one weight, so a single sweep serves both
  // roles.
  template <class V, int Channels>
  THOPS_INLINE void pull_back(int64_t own) const {
    const auto read = [&](const void* array, int64_t offset, int c) THOPS_INLINE_LAMBDA {
      return load_as<V>(static_cast<const Work*>(array) + offset + c * channel_stride);
    };
    const auto holds = [&](int a, int offset) THOPS_INLINE_LAMBDA {
      return offset >= -stencil.axes[a].before && offset <= stencil.axes[a].after();
    };
    const auto exponent = [&](int a, int offset)
                              THOPS_INLINE_LAMBDA { return space<Work>(a) * offset * offset; };
    const Work factor = color<Work>();
    const V own_share = 1 / read(weight_sums, own, 0);
    V colors[Channels];
    V results[Channels];
    V amounts[Channels];
    V sums[Channels] = {};
    for (int c = 0; c < Channels; ++c) {
      colors[c] = read(input, own, c);
      results[c] = read(output, own, c);
      amounts[c] = read(vector, own, c) * own_share;
    }
    const int reach[kAxes] = {stencil.axes[kZ].reach(), stencil.axes[kY].reach(),
                              stencil.axes[kX].reach()};
    for (int z = -reach[kZ]; z <= reach[kZ]; ++z) {
      for (int y = -reach[kY]; y <= reach[kY]; ++y) {
        const int64_t row = own + stencil.output_offset(z, y, 0);
        const Work row_exponent = exponent(kZ, z) + exponent(kY, y);
        for (int x = -reach[kX]; x <= reach[kX]; ++x) {
          const bool sees = holds(kZ, z) && holds(kY, y) && holds(kX, x);
          const bool is_seen = holds(kZ, -z) && holds(kY, -y) && holds(kX, -x);
          if (!sees && !is_seen) continue;
          const V share = 1 / read(weight_sums, row + x, 0);
          V gaps[Channels];
          V given[Channels];
          V distance = {};
          V pull = {};
          for (int c = 0; c < Channels; ++c) {
            const V other = read(input, row + x, c);
            gaps[c] = colors[c] - other;
            distance += greater<V>(gaps[c], -gaps[c]);
            given[c] = is_seen ? read(vector, row + x, c) * share : V{};
            if (is_seen) pull += given[c] * (colors[c] - read(output, row + x, c));
            if (sees) pull += amounts[c] * (other - results[c]);
          }
          const V scaled = lesser<V>(distance * factor, V{} + kFar);
          const V weight = portable::exp2_of_gap(row_exponent + exponent(kX, x) - scaled * scaled);
          pull = pull * (weight * scaled * -kTwoLn2) * factor;
          for (int c = 0; c < Channels; ++c) {
            sums[c] += weight * given[c] + (gaps[c] > 0 ? pull : (gaps[c] < 0 ? -pull : V{}));
          }
        }
      }
    }
    for (int c = 0; c < Channels; ++c) {
      Work* target = static_cast<Work*>(product) + own + c * channel_stride;
      if constexpr (std::is_same_v<V, Work>) *target = sums[c];
      if constexpr (!std::is_same_v<V, Work>) std::memcpy(target, &sums[c], sizeof(V));
    }
  }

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
    Work scaled_distance;
  };

  THOPS_INLINE Share share_of(const Colors<Work>& colors, int64_t centre, int64_t neighbour,
                              Work space) const {
    Work distance = 0;
    for (int64_t c = 0; c < channels; ++c)
      distance += std::abs(gap(colors.image, neighbour, input, centre, c));
    const Work share = colors.weight(distance, space) / at(weight_sums, colors.image, centre, 0);
    const Work scaled = lesser(distance * color<Work>(), kFar);
    return {share, share * scaled * -kTwoLn2 * color<Work>(), scaled};
  }

  // The loss's derivative by the distance of a pair.
  THOPS_INLINE Work pull(int64_t image, int64_t centre, int64_t neighbour, Work slope) const {
    Work sum = 0;
    for (int64_t c = 0; c < channels; ++c) {
      sum = std::fma(at(vector, image, centre, c), gap(image, neighbour, output, centre, c), sum);
    }
    return sum * slope;
  }

  THOPS_INLINE void add_by_sigma(const Colors<Work>& colors, const Pixel& pixel, int64_t first,
                                 Sums& sums) const {
    const int64_t image = colors.image;
    const int64_t centre = pixel.output - image;
    colors.for_each_tap(pixel, [&](int64_t neighbour, Work space, int z, int y,
                                   int x) THOPS_INLINE_LAMBDA {
      const Share pair = share_of(colors, centre, neighbour, space);
      const int tap = sigma_axis == kZ ? z : (sigma_axis == kY ? y : x);
      const Work own_exponent = sigma_axis == kAxes
                                    ? -pair.scaled_distance * pair.scaled_distance
                                    : greater(space_exponent<Work>(sigma_axis, tap), -kFar * kFar);
      for_sweep_channels(first, channels, [&](auto i, int64_t c) THOPS_INLINE_LAMBDA {
        sums[i] -= pair.share * own_exponent * kTwoLn2 * gap(image, neighbour, output, centre, c);
      });
    });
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
