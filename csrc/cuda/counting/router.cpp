#include "core/tuning/routing.h"
#include "cuda/counting/strategies.h"
#include "cuda/runtime/kernels.h"

namespace thops::cuda {

void count_bins(Context& context, const HistogramProblem& problem) {
  if (problem.binning == Binning::GivenRange || problem.binning == Binning::OwnRange)
    write_edges(context, problem);
  route({
      Strategy{.name = "cuda/count_bins/exact_sums",
               .fits = problem.is_weighted,
               .pays = true,
               .run = [&] { weigh_exactly(context, problem); }},
      Strategy{
          .name = "cuda/count_bins/shared",
          .fits = !problem.is_weighted,
          .pays = problem.length >= greater<int64_t>(lesser<int64_t>(problem.bins, 1 << 16), 128),
          .run = [&] { count_in_shared_memory(context, problem); }},
      Strategy{.name = "cuda/count_bins/global",
               .fits = !problem.is_weighted,
               .pays = true,
               .run = [&] { count_in_global_memory(context, problem); }},
  });
}

}  // namespace thops::cuda
