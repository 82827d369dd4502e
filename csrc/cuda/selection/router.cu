#include <algorithm>

#include "cuda/primitives/slices/rows.cuh"
#include "cuda/primitives/slices/thread_slice.cuh"
#include "cuda/runtime/kernels.h"
#include "cuda/selection/strategies.h"

namespace thops::cuda {
namespace {

template <class Task>
void route(Context& context, Task task) {
  if (task.input.plan.length <= kMaxThreadSliceLength) return select_by_thread(context, task);
  if (select_by_team(context, task)) return;
  task.input = as_rows(context, task.input);
  select_by_passes(context, task);
}

constexpr int kFractionsPerLaunch = 256;

struct Fractions {
  double values[kFractionsPerLaunch];
};

__global__ void store_fractions(const __grid_constant__ Fractions fractions, double* target) {
  target[threadIdx.x] = fractions.values[threadIdx.x];
}

// As kernel arguments, which unlike a copy from the host need no waiting and survive in a graph.
const double* upload(Context& context, const double* fractions, int64_t count) {
  double* on_device = context.scratch<double>(count);
  for (int64_t first = 0; first < count; first += kFractionsPerLaunch) {
    const int size = static_cast<int>(lesser<int64_t>(kFractionsPerLaunch, count - first));
    Fractions batch{};
    std::copy_n(fractions + first, size, batch.values);
    launch(context, store_fractions, {1, size}, batch, on_device + first);
  }
  return on_device;
}

}  // namespace

void select(Context& context, const SelectProblem& problem) {
  with_key_type(problem.input.dtype, [&]<class Key>(Key) {
    SelectTask<Key> task(problem);
    Quantiles& quantiles = task.quantiles;
    if (quantiles.on_host)
      quantiles.fractions = upload(context, quantiles.fractions, quantiles.count);
    route(context, task);
  });
}

void topk(Context& context, const TopKProblem& problem) {
  with_key_type(problem.input.dtype,
                [&]<class Key>(Key) { route(context, TopKTask<Key>(problem)); });
}

}  // namespace thops::cuda
