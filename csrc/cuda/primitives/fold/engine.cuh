#pragma once

#include "core/tuning/routing.h"
#include "cuda/primitives/fold/by_packs.cuh"
#include "cuda/primitives/fold/by_rows.cuh"
#include "cuda/primitives/fold/by_teams.cuh"
#include "cuda/primitives/fold/by_thread.cuh"

namespace thops::cuda {

template <class Fold>
__global__ void __launch_bounds__(max_fold_threads(sizeof(typename Fold::Element)))
    fold_leaves(const __grid_constant__ Fold fold, FoldShape shape,
                typename Fold::State* partials) {
  fold_leaves_in_block(fold, shape, partials);
}

template <class Fold>
void fold_by_teams(Context& context, const Fold& fold) {
  using State = typename Fold::State;
  const FoldShape shape = shape_of_fold(context, fold.plan(), sizeof(typename Fold::Element));
  State* partials = room_for_parts(context, fold, shape.parts);
  launch(context, fold_leaves<Fold>,
         {int64_t{shape.slice_tiles} * shape.parts, 1 << shape.log_threads(),
          shape.shared_bytes<State>()},
         fold, shape, partials);
  merge_parts(context, fold, partials, shape.parts);
}

// Packs need a few periods to repay their shares, and rows that are whole packs a few more.
inline bool threads_beat_packs(const SlabShape& slabs, const PackShape& packs, int64_t length,
                               int width) {
  if (slabs.columns > 1)
    return packs.periods <= (width <= 2 ? 4 : 2) || length <= (width == 1   ? 32
                                                               : width == 2 ? 7
                                                                            : 0);
  return length * width <= (length * width % 32 == 0 ? 32 : 124);
}

template <class Fold>
void run_fold(Context& context, const Fold& fold) {
  const FoldRequest request{context, fold.plan(), fold.source.positions, fold.source.data,
                            sizeof(typename Fold::Element)};
  const int64_t length = fold.plan().length;
  const std::optional<PackShape> packs = shape_of_packs<Fold>(request);
  const std::optional<SlabShape> slabs = shape_of_slabs(request);
  const std::optional<RowShape> rows = kIsOrderFree<Fold> ? shape_of_rows(request) : std::nullopt;
  route({
      Strategy{.name = "cuda/fold/thread",
               .fits = slabs.has_value(),
               .pays = slabs &&
                       (rows ? length * request.width <= 32 || length < 8
                             : !packs || threads_beat_packs(*slabs, *packs, length, request.width)),
               .run = [&] { fold_by_thread(context, fold, *slabs); }},
      Strategy{.name = "cuda/fold/rows",
               .fits = rows.has_value(),
               .pays = true,
               .run =
                   [&] {
                     if constexpr (kIsOrderFree<Fold>) fold_by_rows(context, fold, *rows);
                   }},
      Strategy{.name = "cuda/fold/packs",
               .fits = packs.has_value(),
               .pays = true,
               .run = [&] { fold_by_packs(context, fold, *packs); }},
      Strategy{.name = "cuda/fold/teams",
               .fits = true,
               .pays = true,
               .run = [&] { fold_by_teams(context, fold); }},
  });
}

}  // namespace thops::cuda
