#include <deque>

#include "core/filters/gaussian.h"
#include "core/filters/linear_passes.h"
#include "core/filters/rank_network.h"
#include "cpu/filters/pixels.h"
#include "cpu/filters/strategies.h"

namespace thops::cpu::THOPS_ISA {
namespace {

// Each plane of a window is loaded for every result; past this a pass of its own is faster.
constexpr int kMaxFusedExtremumPlanes = 5;
// A band repeats the pass along x for the rows of its halo. Without that pass, bands can be narrow
// and tall.
constexpr int kMaxFusedExtremumRows = 64;

void extremum(RankProblem problem, std::atomic<bool>& met_lossy) {
  const bool is_minimum = problem.is_minimum();
  problem.stencil = with_windows_clipped(problem.stencil);
  Buffer<std::byte> image;
  const Axis(&axes)[kAxes] = problem.stencil.axes;
  const AxisSet long_axes = (axes[kZ].window > kMaxFusedExtremumPlanes) << kZ |
                            (axes[kY].window > kMaxFusedExtremumRows) << kY;
  run_extremum_passes(
      problem, long_axes,
      [&](const RankProblem& part) { extremum_by_rows(part, is_minimum, met_lossy); },
      [&](int64_t bytes) {
        image.reserve(bytes);
        return image.data();
      });
}

}  // namespace

void gaussian_weights(const GaussianProblem& problem) {
  const Buffer<double> heights(problem.size);
  for (int tap = 0; tap < problem.size; ++tap) heights[tap] = problem.height(tap);
  problem.write_weights(heights.data());
}

void linear_filter(const LinearProblem& given) {
  if (mean_of_bytes(given)) return;
  LinearProblem problem = given;
  int met_hazard = 0;
  problem.hazards.met = &met_hazard;
  with_work_type(problem.works_in_double, [&](auto type) {
    using Work = decltype(type);
    std::deque<Buffer<Work>> images;
    run_linear_filter<Work>(
        problem, linear_by_rows,
        [](const auto& functor, const PixelSet& pixels, const int* only_if) {
          if (only_if == nullptr || *only_if != 0) for_each_pixel(functor, pixels);
        },
        [&] { return images.emplace_back(problem.stencil.pixels()).data(); });
  });
}

void rank_filter(const RankProblem& problem) {
  std::atomic<bool> met_lossy = false;
  with_key_type(problem.dtype, [&](auto type) {
    using Key = decltype(type);
    if (problem.is_minimum() || problem.is_maximum()) {
      extremum(problem, met_lossy);
    } else if (fits_network(problem.rule)) {
      rank_by_network(problem, met_lossy);
    } else if (!rank_by_walk(problem, met_lossy)) {
      for_each_pixel(BisectPixel<Key>(problem));
      met_lossy = is_floating(problem.dtype);  // it keeps no flag
    }
    if constexpr (sizeof(Key) > 1) {
      if (met_lossy) for_each_pixel(RestoreBits<Key>(problem));
    }
  });
}

void find_sources(const SourcesProblem& problem) {
  with_key_type(problem.dtype,
                [&](auto key) { for_each_pixel(FindSource<decltype(key)>(problem)); });
}

void scatter_to_sources(const ScatterProblem& problem) {
  with_work_type(problem.works_in_double,
                 [&](auto work) { for_each_pixel(CollectPixel<decltype(work)>{problem}); });
}

void bilateral_filter(const BilateralProblem& problem) {
  if (bilateral_by_rows(problem)) return;
  with_work_type(problem.works_in_double,
                 [&](auto work) { for_each_pixel(BilateralPixel<decltype(work)>{problem}); });
}

void bilateral_gradient(const BilateralGradientProblem& problem) {
  with_work_type(problem.works_in_double, [&](auto work) {
    for_each_pixel(BilateralGradientPixel<decltype(work)>{problem});
  });
}

}  // namespace thops::cpu::THOPS_ISA
