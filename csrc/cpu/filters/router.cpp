#include <deque>

#include "core/filters/bilateral_gradient.h"
#include "core/filters/gaussian.h"
#include "core/filters/linear_passes.h"
#include "core/filters/rank_gradient.h"
#include "core/filters/rank_network.h"
#include "core/tuning/routing.h"
#include "cpu/filters/pixels.h"
#include "cpu/filters/strategies.h"
#include "cpu/runtime/kernels.h"

namespace thops::cpu::THOPS_ISA {
namespace {

template <class Work>
bool route_pass(const LinearProblem& pass) {
  const auto by_levels = [&] {
    Buffer<Work> scratch;
    run_long_box<Work>(
        pass, [](const auto& functor) { for_each_pixel(functor); },
        [&](int64_t count) {
          scratch.reserve(count);
          return scratch.data();
        });
  };
  return route({
      {.name = "cpu/linear_filter/dense_rows",
       .fits = pass.is_dense,
       .run = [&] { return dense_by_rows(pass); }},
      {.name = "cpu/linear_filter/separable_rows",
       .fits = !pass.is_dense,
       .run = [&] { return separable_by_rows(pass); }},
      {.name = "cpu/linear_filter/long_box",
       .fits = has_one_sum(pass) && pass.has_long_box(),
       .run = by_levels},
      {.name = "cpu/linear_filter/pixels",
       .fits = has_one_sum(pass) && !pass.has_long_box(),
       .run = [&] { for_each_pixel(CorrelatePixel<Work>{pass}, PixelSet(pass.stencil)); }},
  });
}

constexpr auto kOnPixels = [](const auto& functor, const PixelSet& pixels, const int* only_if) {
  if (only_if == nullptr || *only_if != 0) for_each_pixel(functor, pixels);
};

void filter_in_passes(const LinearProblem& problem) {
  with_work_type(problem.works_in_double, [&]<class Work>(Work) {
    std::deque<Buffer<Work>> images;
    run_linear_filter<Work>(problem, route_pass<Work>, kOnPixels,
                            [&] { return images.emplace_back(problem.stencil.pixels()).data(); });
  });
}

// Each plane of a window is counted in and out for every result, and each of its rows costs as much
// again as 100 pixels. Buckets cost about as much as 12 planes.
bool histograms_pay(const Stencil& stencil) {
  const auto& [z, y, x] = stencil.axes;
  return x.window > 1 && z.window * (x.size + 100) <= 12 * x.size;
}

}  // namespace

void gaussian_weights(const GaussianProblem& problem) {
  const Buffer<double> heights(problem.size);
  for (int64_t sample = 0; sample < problem.samples; ++sample) {
    const GaussianProblem one = problem.of_sample(sample);
    for (int tap = 0; tap < one.size; ++tap) heights[tap] = one.height(tap);
    one.write_weights(heights.data());
  }
}

void linear_filter(const LinearProblem& given) {
  if (route({{.name = "cpu/linear_filter/mean_rows", .run = [&] { return mean_by_rows(given); }}}))
    return;
  LinearProblem problem = given;
  int met_hazard = 0;
  problem.hazards.met = &met_hazard;
  filter_in_passes(problem);
  if (!needs_border_folded(problem)) return;
  const auto by_pixels = [&] {
    with_work_type(problem.works_in_double,
                   [&](auto work) { fold_border<decltype(work)>(problem, kOnPixels); });
  };
  route({
      {.name = "cpu/linear_filter/border_slabs",
       .fits = !problem.has_long_box(),
       .run = [&] { return border_by_slabs(problem, filter_in_passes); }},
      {.name = "cpu/linear_filter/border_pixels", .run = by_pixels},
  });
}

void rank_filter(const RankProblem& problem) {
  if (problem.footprint.count > 0) return rank_in_footprint(problem);
  std::atomic<bool> needs_restoring = false;
  with_key_type(problem.dtype, [&](auto type) {
    using Key = decltype(type);
    const auto bisect = [&] {
      for_each_pixel(BisectPixel<Key>(problem));
      needs_restoring = is_floating(problem.dtype);  // it does not watch what it reads
    };
    route({
        {.name = "cpu/rank_filter/extremum",
         .fits = problem.rule.is_minimum() || problem.rule.is_maximum(),
         .run = [&] { extremum_by_rows(problem, needs_restoring); }},
        {.name = "cpu/rank_filter/network",
         .fits = fits_network(problem.rule),
         .run = [&] { rank_by_network(problem, needs_restoring); }},
        {.name = "cpu/rank_filter/histograms",
         .fits = fits_histograms(problem),
         .pays = histograms_pay(problem.stencil) || !fits_buckets(problem),
         .run = [&] { rank_by_histograms(problem); }},
        {.name = "cpu/rank_filter/buckets",
         .fits = fits_buckets(problem),
         .run = [&] { rank_by_buckets(problem, needs_restoring); }},
        {.name = "cpu/rank_filter/walk",
         .run = [&] { return rank_by_walk(problem, needs_restoring); }},
        {.name = "cpu/rank_filter/bisection", .run = bisect},
    });
  });
  if (needs_restoring) restore_by_rows(problem);
}

void find_sources(const SourcesProblem& problem) {
  if (problem.footprint.count > 0) return sources_in_footprint(problem);
  const auto by_pixels = [&] {
    with_key_type(problem.dtype,
                  [&](auto key) { for_each_pixel(FindSource<decltype(key)>(problem)); });
  };
  route({
      {.name = "cpu/find_sources/sweep",
       .fits = fits_source_sweep(problem),
       .run = [&] { sources_by_sweep(problem); }},
      {.name = "cpu/find_sources/rows", .run = [&] { return sources_by_rows(problem); }},
      {.name = "cpu/find_sources/pixels", .run = by_pixels},
  });
}

void scatter_to_sources(const ScatterProblem& problem) {
  scatter_by_ranges(problem);
  if (problem.stencil.border != Border::Circular) return;
  with_work_type(problem.works_in_double, [&]<class Work>(Work) {
    for_each_edge(problem.stencil,
                  [&](const PixelSet& edge) { for_each_pixel(CollectPixel<Work>{problem}, edge); });
  });
}

void bilateral_filter(const BilateralProblem& problem) {
  const auto by_pixels = [&] {
    with_work_type(problem.works_in_double,
                   [&](auto work) { for_each_pixel(BilateralPixel<decltype(work)>{problem}); });
  };
  route({
      {.name = "cpu/bilateral_filter/rows", .run = [&] { return bilateral_by_rows(problem); }},
      {.name = "cpu/bilateral_filter/pixels", .run = by_pixels},
  });
}

void bilateral_gradient(const BilateralGradientProblem& problem) {
  with_work_type(problem.works_in_double, [&](auto work) {
    for_each_pixel(BilateralGradientPixel<decltype(work)>{problem});
  });
}

}  // namespace thops::cpu::THOPS_ISA
