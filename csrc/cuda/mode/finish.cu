#include "cuda/mode/count_table.cuh"
#include "cuda/mode/strategies.h"
#include "cuda/slices/first_index.cuh"

namespace thops::cuda {
namespace {

constexpr int kThreads = 512;

template <class Key>
__global__ void __launch_bounds__(kThreads)
    elect(const __grid_constant__ KeyedSlices<Key> rows, const Tally<Key>* candidates,
          uint32_t per_row, uint32_t* counts, IndexSearch<Key>* searches) {
  candidates += int64_t{blockIdx.x} * per_row;
  Tally<Key> best;
#pragma unroll 4
  for (uint32_t i = threadIdx.x; i < per_row; i += kThreads)
    best = better_tally(best, candidates[i]);
  best = team_best(Team::whole_block(), best);
  if (threadIdx.x == 0) counts[blockIdx.x] = best.count;
  start_search(rows, blockIdx.x, best.key, searches[blockIdx.x]);
}

template <class Key>
struct WriteMode {
  ModeTask<Key> task;
  const uint32_t* counts;

  __device__ void operator()(int64_t slice, Key key, int64_t index) const {
    task.write(task.input.plan.locate(slice), {counts[slice], key}, index);
  }
};

}  // namespace

template <class Key>
void finish_mode(Context& context, const ModeTask<Key>& task, const Tally<Key>* candidates,
                 int64_t per_row) {
  const int64_t slices = task.input.plan.slices;
  auto* counts = context.scratch<uint32_t>(slices);
  auto* searches = context.scratch<IndexSearch<Key>>(slices);
  launch(context, elect<Key>, {slices, kThreads}, task.input, candidates,
         static_cast<uint32_t>(per_row), counts, searches);
  finish_searches(context, task.input, searches, WriteMode<Key>{task, counts});
}

#define THOPS_INSTANTIATE(Key) \
  template void finish_mode(Context&, const ModeTask<Key>&, const Tally<Key>*, int64_t);
THOPS_FOR_EACH_KEY_TYPE(THOPS_INSTANTIATE)

}  // namespace thops::cuda
