#pragma once

#include "core/tuning/routing.h"
#include "cpu/primitives/fold/by_columns.h"
#include "cpu/primitives/fold/by_rows.h"
#include "cpu/primitives/fold/by_short_rows.h"

namespace thops::cpu::THOPS_ISA {

template <class Fold>
void run_fold(const Fold& fold) {
  if constexpr (!Fold::kIsStrided) {
    fold_rows(fold);
  } else {
    constexpr int kWidth = kLanes<typename Fold::Value>;
    constexpr int kLeastShortRow = 3 * kWidth;
    const SlicePlan& plan = fold.plan();
    const int64_t run = plan.batch[0].size;
    const bool are_neighbours =
        plan.batch[0].input_stride == 1 && run * rows_to_stack(fold) >= kWidth && run > 1;
    const int64_t bytes = plan.length * sizeof(typename Fold::Element);
    const bool is_one_leaf =
        plan.length >= 1 && plan.length <= kLeafLength && fold.source.has_one_stride();
    const bool has_short_rows = is_one_leaf && plan.stride == 1 && run >= kWidth;
    // A row or a tile costs about as much again as several lines of it, and a short row as a few
    // vectors.
    const bool is_short = are_neighbours ? run * bytes < 1536 && run < plan.slices
                          : has_short_rows
                              ? plan.length < kLeastShortRow
                              : plan.interleaved() || (plan.length <= 160 && bytes <= 256);
    route({
        {.name = "cpu/fold/copies",
         .fits = is_one_leaf && run_of_results(plan) >= kWidth,
         .pays = is_short && plan.slices >= 64,
         .run = [&] { fold_copied_columns(fold); }},
        {.name = "cpu/fold/columns", .fits = are_neighbours, .run = [&] { fold_columns(fold); }},
        {.name = "cpu/fold/short_rows",
         .fits = has_short_rows,
         .run = [&] { fold_short_rows(fold); }},
        {.name = "cpu/fold/rows", .run = [&] { fold_rows(fold); }},
    });
  }
}

}  // namespace thops::cpu::THOPS_ISA
