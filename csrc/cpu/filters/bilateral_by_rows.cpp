// Each lane of a vector has a pixel of its own.
#include <numbers>
#include <vector>

#include "core/base/exponential.h"
#include "cpu/filters/number_rows.h"
#include "cpu/filters/strategies.h"

namespace thops::cpu::THOPS_ISA {
namespace {

// a * b + c, fused where that is free. This filter's last bits may differ between devices.
template <class V>
THOPS_INLINE V multiply_add(V a, V b, V c) {
#if defined(__FMA__) || defined(__aarch64__)
  return fused_multiply_add(a, b, c);
#else
  return a * b + c;
#endif
}

// Replaces each x <= 0 by 2^x, with a relative error under 3e-7 for floats. That is 0, and never
// subnormal, once it is too small to matter beside the centre's weight of 1.
template <class Work, int N>
THOPS_INLINE void raise_two_to(Vector<Work> (&x)[N]) {
  using V = Vector<Work>;
  if constexpr (sizeof(Work) == 8) {
    unroll<N>([&](auto i)
                  THOPS_INLINE_LAMBDA { x[i] = exp_of_gap<Work>(x[i] * std::numbers::ln2); });
  } else {
    constexpr float kCutoff = -80;
    V fractions[N];
    V series[N];
    unroll<N>([&](auto i) THOPS_INLINE_LAMBDA {
#ifdef __AVX512F__
      fractions[i] = _mm512_reduce_ps(x[i], _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
#else
      constexpr float kRounder = 0x1.8p23 + 127;  // leaves a biased exponent in the low bits
      const V rounded = (x[i] - 0.5F) + kRounder;
      fractions[i] = x[i] < kCutoff ? V{} : x[i] - (rounded - kRounder);
      x[i] = x[i] < kCutoff ? V{} : V(Vector<uint32_t>(rounded) << 23);
#endif
      series[i] = broadcast(0.00186713F);
    });
    // The polynomial with the least relative error from 2^fraction on [0, 1].
    static constexpr float kCoefficients[] = {0.00901703F, 0.05579991F, 0.24016445F, 0.69315131F,
                                              1};
    unroll<5 * N>([&](auto step) THOPS_INLINE_LAMBDA {
      series[step % N] =
          multiply_add(series[step % N], fractions[step % N], broadcast(kCoefficients[step / N]));
    });
    unroll<N>([&](auto i) THOPS_INLINE_LAMBDA {
#ifdef __AVX512F__
      x[i] = _mm512_maskz_scalef_ps(_mm512_cmp_ps_mask(x[i], broadcast(kCutoff), _CMP_NLT_UQ),
                                    series[i], x[i]);
#else
      x[i] *= series[i];
#endif
    });
  }
}

template <class Work>
struct Tap {
  const Work* row;  // of the first channel
  Work space;
};

template <class Work>
struct RowJob {
  std::span<const Tap<Work>> taps;
  const Work* centres;
  int64_t channel_pitch;  // of the taps and the centres
  int64_t channels;
  Work color;
  const Rows<Work>& results;  // one per channel, and the sums of weights
  Upcoming input;             // of the first channel, like the output
  Upcoming output;
};

// With `Channels` of 0 the count is the job's, and the sums stay in the results.
template <class Work, int Channels>
void weigh_row(const RowJob<Work>& job, int count) {
  using V = Vector<Work>;
  using Bits = Vector<std::conditional_t<sizeof(Work) == 4, uint32_t, uint64_t>>;
  const int64_t channels = Channels > 0 ? Channels : job.channels;
  const int64_t pitch = job.channel_pitch;
  const V color = broadcast(job.color);
  const Bits magnitude = ~Bits(broadcast<Work>(-0.0));
  // A weight is a long chain of dependent steps, so several vectors take them together.
  constexpr int kVectors = Channels == 1 ? 4 : (Channels == 0 ? 1 : 2);
  const auto each_vector = [](auto body) THOPS_INLINE_LAMBDA { unroll<kVectors>(body); };
  for (int x = 0; x < count; x += kVectors * kLanes<Work>) {
    V held[greater(Channels, 1)][kVectors];
    const auto sum = [&](int64_t c, int v) THOPS_INLINE_LAMBDA -> V& {
      return Channels > 0 ? held[c][v] : *reinterpret_cast<V*>(job.results[c] + x);
    };
    const auto at = [&](const Work* row, int64_t c, int v) THOPS_INLINE_LAMBDA {
      return load(row + c * pitch + x + v * kLanes<Work>);
    };
    V totals[kVectors];
    each_vector([&](auto v) THOPS_INLINE_LAMBDA {
      job.input.fetch(0, x + v * kLanes<Work>);
      job.output.fetch(0, x + v * kLanes<Work>);
      totals[v] = broadcast<Work>(1);  // the centre's own weight
      for (int64_t c = 0; c < channels; ++c) sum(c, v) = V{};
    });
    for (const Tap<Work>& tap : job.taps) {
      const auto gap = [&](int64_t c, int v) THOPS_INLINE_LAMBDA {
        return at(tap.row, c, v) - at(job.centres, c, v);
      };
      V weights[kVectors];
      each_vector([&](auto v) THOPS_INLINE_LAMBDA {
        V distance = Channels == 1 ? gap(0, v) : V(Bits(gap(0, v)) & magnitude);
        for (int64_t c = 1; c < channels; ++c) distance += V(Bits(gap(c, v)) & magnitude);
        distance *= color;
        weights[v] = multiply_add(-distance, distance, broadcast(tap.space));
      });
      raise_two_to<Work>(weights);
      each_vector([&](auto v) THOPS_INLINE_LAMBDA {
        totals[v] += weights[v];
        for (int64_t c = 0; c < channels; ++c)
          sum(c, v) = multiply_add(weights[v], gap(c, v), sum(c, v));
      });
    }
    each_vector([&](auto v) THOPS_INLINE_LAMBDA {
      const int first = x + v * kLanes<Work>;
      for (int64_t c = 0; c < channels; ++c)
        store(job.results[c] + first, at(job.centres, c, v) + sum(c, v) / totals[v]);
      store(job.results[channels] + first, totals[v]);
    });
  }
}

template <class Work>
class BilateralWorker {
 public:
  BilateralWorker(const BilateralProblem& problem, int width)
      : problem_(problem),
        ring_(problem.stencil, problem.stencil.axes[kZ].window * problem.channels, width),
        results_(problem.channels + 1, width),
        taps_(problem.stencil.window_count() - 1) {}

  void operator()(const Band& band) {
    const int64_t channels = problem_.channels;
    const int64_t first_z = band.z - problem_.stencil.axes[kZ].before;
    const auto load = [&](Work* row, int64_t layer, int64_t y) {
      load_numbers(row, 0, problem_, band.image.input + layer % channels * problem_.channel_stride,
                   band, {first_z + layer / channels, y}, static_cast<Work>(problem_.value));
    };
    ring_.slide(band, load, [&](int64_t y) { emit(band, y); });
  }

 private:
  void emit(const Band& band, int64_t row) {
    const auto& [along_z, along_y, along_x] = problem_.stencil.axes;
    const int64_t offset = band.output_row(problem_.stencil, row);
    const int64_t channels = problem_.channels;
    Tap<Work>* next = taps_.data();
    for (int z = 0; z < along_z.window; ++z) {
      for (int y = 0; y < along_y.window; ++y) {
        const Work space =
            problem_.space_exponent<Work>(kZ, z) + problem_.space_exponent<Work>(kY, y);
        for (int x = 0; x < along_x.window; ++x) {
          if (z == along_z.before && y == along_y.before && x == along_x.before) continue;
          *next++ = {ring_.row(z * channels, y) + x, space + problem_.space_exponent<Work>(kX, x)};
        }
      }
    }
    const RowJob<Work> job{taps_,
                           ring_.row(along_z.before * channels, along_y.before) + along_x.before,
                           ring_.layer_pitch(),
                           channels,
                           problem_.color<Work>(),
                           results_,
                           {problem_.stencil, problem_.input, width_of(problem_.dtype), band,
                            band.z + along_z.after(), row + along_y.after() + 1},
                           {problem_.output, offset, width_of(problem_.output_dtype)}};
    (channels == 1 ? weigh_row<Work, 1>
                   : (channels == 3 ? weigh_row<Work, 3> : weigh_row<Work, 0>))(job, band.width);
    for (int64_t c = 0; c < channels; ++c) {
      store_numbers(problem_, offset + c * problem_.output_channel_stride, 0, results_[c], 0, 1,
                    band.width);
    }
    if (problem_.weight_sums != nullptr) {
      std::copy_n(results_[channels], band.width,
                  static_cast<Work*>(problem_.weight_sums) + offset);
    }
  }

  const BilateralProblem& problem_;
  WindowRing<Work> ring_;
  Rows<Work> results_;
  std::vector<Tap<Work>> taps_;
};

template <class Work>
bool filter_rows(const BilateralProblem& problem) {
  const Stencil& stencil = problem.stencil;
  const int64_t layers = stencil.axes[kZ].window * problem.channels;
  const int width = band_width<Work>(stencil, layers * stencil.axes[kY].window);
  if (!WindowRing<Work>::fits(stencil, layers, width)) return false;
  for_each_band(stencil, width, 1, 8 * stencil.window_count(),
                [&] { return BilateralWorker<Work>(problem, width); });
  return true;
}

}  // namespace

bool bilateral_by_rows(const BilateralProblem& problem) {
  return problem.works_in_double ? filter_rows<double>(problem) : filter_rows<float>(problem);
}

}  // namespace thops::cpu::THOPS_ISA
