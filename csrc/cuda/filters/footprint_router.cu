// The filters that choose an element from a footprint, or from a window that the border cuts.
#include "core/filters/mode.h"
#include "core/filters/rank_network.h"
#include "core/filters/sorted_tile.h"
#include "core/filters/structure.h"
#include "core/tuning/routing.h"
#include "cuda/filters/generator.h"
#include "cuda/filters/pixels.cuh"
#include "cuda/filters/strategies.h"
#include "cuda/runtime/kernels.h"
#include "cuda/runtime/upload.h"

namespace thops::cuda {
namespace {

constexpr int kMaxGeneratedWindow = 1300;

template <class Problem>
Problem with_runs_on_device(Context& context, Problem problem) {
  problem.footprint.runs =
      upload(context, std::span(problem.footprint.runs, problem.footprint.count));
  return problem;
}

template <class Functor>
void on_edges(Context& context, const Functor& functor) {
  for_each_edge(functor.stencil,
                [&](const PixelSet& edge) { for_each_pixel(context, functor, edge); });
}

// Runs `by_taps`, and then the functor on the edges if those need it.
template <class Functor, class ByTaps>
void route_taps(Context& context, const Functor& functor, bool fits, bool redoes_edges,
                ByTaps by_taps) {
  const auto in_tiles = [&] {
    if (!by_taps()) return false;
    if (redoes_edges) on_edges(context, functor);
    return true;
  };
  route({
      Strategy{.name = "cuda/footprint_taps/tiles",
               .fits = fits,
               .pays = functor.stencil.axes[kX].size >= 8,
               .run = in_tiles},
      Strategy{.name = "cuda/footprint_taps/pixels",
               .fits = true,
               .pays = true,
               .run = [&] { for_each_pixel(context, functor); }},
  });
}

bool fits_forgetting(const RankProblem& problem) {
  return !problem.rule.ignores_nan && problem.rule.count <= kMaxNetworkWires &&
         problem.stencil.window_count() <= kMaxGeneratedWindow;
}

// Where the border is ignored, its constant is one that every element beats.
void route_extremum(Context& context, const RankProblem& problem) {
  route({
      Strategy{.name = "cuda/footprint/bits",
               .fits = problem.dtype == DType::Bool,
               .pays = problem.stencil.axes[kX].size >= 128 || problem.rule.count > 29,
               .run = [&] { return extremum_by_bits(context, problem); }},
      Strategy{
          .name = "cuda/footprint/forgetting",
          .fits = fits_forgetting(problem),
          .pays = problem.rule.count <= 29 && is_worth_generating(problem.stencil.pixels(), 20),
          .run = [&] { return rank_by_forgetting(context, problem); }},
      Strategy{.name = "cuda/footprint/tables",
               .fits = true,
               .pays = true,
               .run = [&] { extremum_by_tables(context, problem); }},
  });
}

void rank_edges(Context& context, const RankProblem& problem, const std::vector<PixelBox>& edges) {
  // A sorted tile of an edge has few results, and takes as long as bisecting such a window.
  constexpr int kMostBisected = 49;
  if (problem.rule.count > kMostBisected && fits_sorted_tiles(context, problem)) {
    for (const PixelBox& edge : edges) ranks_by_sorted_tiles(context, problem, edge);
    return;
  }
  with_key_type(problem.dtype,
                [&]<class Key>(Key) { on_edges(context, BisectFootprint<Key>(problem)); });
}

}  // namespace

void rank_in_footprint(Context& context, const RankProblem& problem) {
  if (problem.rule.extreme() != 0) return route_extremum(context, problem);
  const Stencil& stencil = problem.stencil;
  const bool pays_to_generate = is_worth_generating(stencil.pixels(), 500);
  const auto edges = problem.ignores_border ? thin_edges(stencil) : std::nullopt;
  const auto by_edges = [&] {
    rank_filter(context, with_any_border(problem));
    rank_edges(context, with_runs_on_device(context, problem), *edges);
  };
  const auto by_tiles = [&] {
    ranks_by_sorted_tiles(context, with_runs_on_device(context, problem), PixelBox(stencil));
  };
  const auto bisect = [&] {
    with_key_type(problem.dtype, [&]<class Key>(Key) {
      for_each_pixel(context, BisectFootprint<Key>(with_runs_on_device(context, problem)));
    });
  };
  route({
      Strategy{
          .name = "cuda/footprint/edges", .fits = edges.has_value(), .pays = true, .run = by_edges},
      Strategy{.name = "cuda/footprint/forgetting",
               .fits = !problem.ignores_border && fits_forgetting(problem),
               .pays = pays_to_generate,
               .run = [&] { return rank_by_forgetting(context, problem); }},
      Strategy{.name = "cuda/footprint/slices",
               .fits = !problem.ignores_border && stencil.window_count() <= kMaxGeneratedWindow,
               .pays = pays_to_generate &&
                       (width_of(problem.dtype) <= 2 || stencil.window_count() <= 1000),
               .run = [&] { return rank_by_slices(context, problem); }},
      Strategy{.name = "cuda/footprint/sorted_tiles",
               .fits = fits_sorted_tiles(context, problem),
               .pays = true,
               .run = by_tiles},
      Strategy{.name = "cuda/footprint/bisection", .fits = true, .pays = true, .run = bisect},
  });
}

void sources_in_footprint(Context& context, const SourcesProblem& given) {
  const SourcesProblem problem = with_runs_on_device(context, given);
  with_key_type(problem.dtype, [&]<class Key>(Key) {
    route_taps(context, FindSourceInFootprint<Key>(problem), true, true,
               [&] { return sources_by_taps(context, problem); });
  });
}

// The host cannot know how many values the windows hold, so the sorted tiles wait behind a flag.
void mode_filter(Context& context, const ModeFilterProblem& given) {
  constexpr int kMostPasses = 24;
  const RankProblem problem = with_runs_on_device(context, given);
  const bool may_give_up =
      problem.rule.count > 3 * kMostPasses && fits_sorted_tiles(context, problem);
  const int most_passes = may_give_up ? kMostPasses : INT32_MAX;
  int* const gave_up = may_give_up ? zeroed_scratch<int>(context, 1) : nullptr;
  with_key_type(problem.dtype, [&]<class Key>(Key) {
    route_taps(context, ModeByPasses<Key, WideKey<Key>>(problem, most_passes, gave_up), true,
               problem.ignores_border,
               [&] { return mode_by_taps(context, problem, most_passes, gave_up); });
  });
  if (may_give_up) modes_by_sorted_tiles(context, problem, gave_up);
}

void structured_extremum(Context& context, const StructureProblem& given) {
  const StructureProblem problem = with_runs_on_device(context, given);
  with_structure_functor(problem, [&](const auto& functor) {
    route_taps(context, functor, problem.sources == nullptr && problem.taps == nullptr,
               problem.ignores_border, [&] { return structure_by_taps(context, problem); });
  });
}

}  // namespace thops::cuda
