#include "core/tuning/routing.h"
#include "cuda/groups/strategies.h"
#include "cuda/runtime/kernels.h"
#include "cuda/runtime/upload.h"

namespace thops::cuda {

void sort_into_groups(Context& context, const GroupingProblem& problem) {
  route(
      {{.name = "cuda/sort_into_groups/digits", .run = [&] { sort_by_digits(context, problem); }}});
}

void fold_groups(Context& context, const GroupFoldProblem& problem) {
  route(
      {{.name = "cuda/fold_groups/teams", .run = [&] { fold_groups_by_teams(context, problem); }}});
}

void select_in_groups(Context& context, const GroupSelectProblem& problem) {
  GroupSelectProblem on_device = problem;
  if (Quantiles& quantiles = on_device.select.quantiles; quantiles.on_host)
    quantiles.fractions = upload(context, std::span(quantiles.fractions, quantiles.count));
  route({{.name = "cuda/select_in_groups/sizes",
          .run = [&] { select_in_groups_by_size(context, on_device); }}});
}

}  // namespace thops::cuda
