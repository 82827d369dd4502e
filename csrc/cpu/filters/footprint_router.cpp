// The filters that choose an element from a footprint, or from a window that the border cuts.
#include "core/filters/mode.h"
#include "core/filters/rank_network.h"
#include "core/filters/sorted_tile.h"
#include "core/filters/structure.h"
#include "core/tuning/routing.h"
#include "cpu/filters/pixels.h"
#include "cpu/filters/strategies.h"
#include "cpu/runtime/kernels.h"

namespace thops::cpu::THOPS_ISA {

void rank_in_footprint(const RankProblem& problem) {
  std::atomic<bool> needs_restoring = false;
  const Stencil& stencil = problem.stencil;
  const bool is_extremum = problem.rule.extreme() != 0;
  const auto edges = problem.ignores_border ? thin_edges(stencil) : std::nullopt;
  const auto by_edges = [&] {
    rank_filter(with_any_border(problem));
    for (const PixelBox& edge : *edges) by_sorted_tiles(problem, edge, false, needs_restoring);
  };
  route({
      {.name = "cpu/footprint/bits",
       .fits = is_extremum && problem.dtype == DType::Bool,
       .pays = problem.footprint.count > 7 && stencil.axes[kY].size >= 4 * stencil.axes[kY].window,
       .run = [&] { extremum_by_bits(problem); }},
      {.name = "cpu/footprint/runs",
       .fits = is_extremum,
       .run = [&] { extremum_by_runs(problem, needs_restoring); }},
      {.name = "cpu/footprint/edges", .fits = edges.has_value(), .run = by_edges},
      {.name = "cpu/footprint/network",
       .fits = !problem.ignores_border && fits_network(problem.rule) &&
               stencil.window_count() <= 1 << 16,
       .run = [&] { rank_by_network(problem, needs_restoring); }},
      {.name = "cpu/footprint/counting",
       .fits = fits_counting(problem),
       .pays = counting_pays(problem),
       .run = [&] { rank_by_counting(problem, needs_restoring); }},
      {.name = "cpu/footprint/sorted_tiles",
       .run = [&] { by_sorted_tiles(problem, PixelBox(stencil), false, needs_restoring); }},
  });
  if (needs_restoring) restore_in_footprint(problem);
}

void sources_in_footprint(const SourcesProblem& problem) {
  with_key_type(problem.dtype,
                [&]<class Key>(Key) { for_each_pixel(FindSourceInFootprint<Key>(problem)); });
}

void mode_filter(const ModeFilterProblem& problem) {
  const auto by_passes = [&] {
    int gave_up = 0;
    with_key_type(problem.dtype, [&]<class Key>(Key) {
      using Lane = std::conditional_t<sizeof(Key) == 1, int16_t, Key>;
      // A sorted tile takes about as long as two passes for each lane.
      const int most_passes = 16 + 2 * kLanes<Lane>;
      for_each_pixel(ModeByPasses<Key, Lane>(problem, most_passes, &gave_up));
    });
    return gave_up == 0;
  };
  std::atomic<bool> needs_restoring = false;
  route({
      {.name = "cpu/mode_filter/passes", .run = by_passes},
      {.name = "cpu/mode_filter/sorted_tiles",
       .run = [&] { by_sorted_tiles(problem, PixelBox(problem.stencil), true, needs_restoring); }},
  });
  if (needs_restoring) restore_in_footprint(problem);
}

void structured_extremum(const StructureProblem& problem) {
  with_structure_functor(problem, [](const auto& functor) { for_each_pixel(functor); });
}

}  // namespace thops::cpu::THOPS_ISA
