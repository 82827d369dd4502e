// Each lane of a vector has a pixel of its own.
#include <vector>

#include "cpu/filters/number_rows.h"
#include "cpu/filters/strategies.h"

namespace thops::cpu::THOPS_ISA {
namespace {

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
  const int64_t channels = Channels > 0 ? Channels : job.channels;
  const int64_t pitch = job.channel_pitch;
  const V color = broadcast(job.color);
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
        V distance = Channels == 1 ? gap(0, v) : portable::magnitude(gap(0, v));
        for (int64_t c = 1; c < channels; ++c) distance += portable::magnitude(gap(c, v));
        distance *= color;
        weights[v] = portable::exp2_of_gap(fused_multiply_add(-distance, distance, tap.space));
      });
      each_vector([&](auto v) THOPS_INLINE_LAMBDA {
        totals[v] += weights[v];
        for (int64_t c = 0; c < channels; ++c)
          sum(c, v) = fused_multiply_add(weights[v], gap(c, v), sum(c, v));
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
    for (int turn = 0; turn < along_z.window; ++turn) {
      const int z = problem_.plane_in_turn(turn);
      for (int y = 0; y < along_y.window; ++y) {
        const Work space =
            problem_.space_exponent<Work>(kZ, z) + problem_.space_exponent<Work>(kY, y);
        for (int x = 0; x < along_x.window; ++x) {
          if (problem_.is_centre(z, y, x)) continue;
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
