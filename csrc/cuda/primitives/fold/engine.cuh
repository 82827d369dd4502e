#pragma once

#include "core/tuning/routing.h"
#include "cuda/primitives/fold/by_packs.cuh"
#include "cuda/primitives/fold/by_thread.cuh"
#include "cuda/primitives/fold/by_teams.cuh"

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

template <class Fold>
void run_fold(Context& context, const Fold& fold) {
  const std::optional<PackShape> packs = shape_of_packs(context, fold);
  const std::optional<SlabShape> slabs = shape_of_slabs(fold.plan(), fold.source.positions, sizeof(typename Fold::Element));
  // Each share costs an exponential, which is too much in float64, or for a few elements.
  const bool are_shares_dear = Fold::kUsesPeak && packs && (sizeof(typename Fold::Value) == 8 || packs->periods <= 4);
  route({
      Strategy{.name = "cuda/fold/thread",
               .fits = slabs.has_value(),
               .pays = slabs && slabs->pays,
               .run = [&] { fold_by_thread(context, fold, *slabs); }},
      Strategy{.name = "cuda/fold/packs",
               .fits = packs.has_value(),
               .pays = !are_shares_dear,
               .run = [&] { fold_by_packs(context, fold, *packs); }},
      Strategy{.name = "cuda/fold/teams",
               .fits = true,
               .pays = true,
               .run = [&] { fold_by_teams(context, fold); }},
  });
}

}  // namespace thops::cuda
