#include "cuda/primitives/fold/engine.cuh"

namespace thops::cuda {

void fold_moments(Context& context, const FoldProblem& problem) {
  with_moment_functor(problem, [&](const auto& fold) { run_fold(context, fold); });
}

}  // namespace thops::cuda
