#include "core/tuning/routing.h"
#include "cuda/primitives/slices/rows.cuh"
#include "cuda/primitives/slices/thread_slice.cuh"
#include "cuda/runtime/kernels.h"
#include "cuda/runtime/upload.h"
#include "cuda/selection/strategies.h"

namespace thops::cuda {
namespace {

template <class Task>
void select_in_rows(Context& context, Task task) {
  task.input = as_rows(context, task.input);
  select_by_passes(context, task);
}

}  // namespace

void select(Context& context, const SelectProblem& problem) {
  with_key_type(problem.input.dtype, [&]<class Key>(Key) {
    SelectTask<Key> task(problem);
    Quantiles& quantiles = task.quantiles;
    if (quantiles.on_host)
      quantiles.fractions = upload(context, std::span(quantiles.fractions, quantiles.count));
    route({
        Strategy{.name = "cuda/select/thread",
                 .fits = task.input.plan.length <= kMaxThreadSliceLength,
                 .pays = true,
                 .run = [&] { select_by_thread(context, task); }},
        Strategy{.name = "cuda/select/team",
                 .fits = true,
                 .pays = true,
                 .run = [&] { return select_by_team(context, task); }},
        Strategy{.name = "cuda/select/passes",
                 .fits = true,
                 .pays = true,
                 .run = [&] { select_in_rows(context, task); }},
    });
  });
}

void topk(Context& context, const TopKProblem& problem) {
  with_key_type(problem.input.dtype, [&]<class Key>(Key) {
    const TopKTask<Key> task(problem);
    route({
        Strategy{.name = "cuda/topk/thread",
                 .fits = task.input.plan.length <= kMaxThreadSliceLength,
                 .pays = true,
                 .run = [&] { select_by_thread(context, task); }},
        Strategy{.name = "cuda/topk/team",
                 .fits = true,
                 .pays = true,
                 .run = [&] { return select_by_team(context, task); }},
        Strategy{.name = "cuda/topk/passes",
                 .fits = true,
                 .pays = true,
                 .run = [&] { select_in_rows(context, task); }},
    });
  });
}

}  // namespace thops::cuda
