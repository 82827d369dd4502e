#include "cuda/mode/count_table.cuh"
#include "cuda/mode/strategies.h"
#include "cuda/slices/rows.cuh"

namespace thops::cuda {
namespace {

constexpr int kThreads = 256;

template <class Key>
struct Winner {
  Tally<Key> tally;
  uint32_t first_index;
  uint32_t chunks_searched;
};

template <class Key>
__global__ void __launch_bounds__(kThreads)
    elect(const Tally<Key>* candidates, uint32_t per_row, Winner<Key>* winners) {
  candidates += int64_t{blockIdx.x} * per_row;
  Tally<Key> best;
#pragma unroll 8
  for (uint32_t i = threadIdx.x; i < per_row; i += kThreads) best = better_tally(best, candidates[i]);
  best = team_best(Team::whole_block(), best);
  if (threadIdx.x == 0) winners[blockIdx.x] = {best, UINT32_MAX, 0};
}

// Blocks are numbered so that the early chunks of all rows run first: the later ones then often
// find the index settled and read nothing.
template <class Key>
__global__ void __launch_bounds__(kThreads)
    locate_winners(const __grid_constant__ ModeTask<Key> task, RowChunks chunks,
                   Winner<Key>* winners) {
  const auto slices = static_cast<uint32_t>(task.input.plan.slices);
  const RowChunk<Key> chunk(task.input, chunks,
                            blockIdx.x % slices * chunks.per_row + blockIdx.x / slices);
  Winner<Key>& winner = winners[chunk.slice];
  const Tally<Key> best = winner.tally;
  uint32_t first = UINT32_MAX;
  if (__ldcg(&winner.first_index) > chunk.begin) {
    for_each_element(chunk.bits, chunk.size, [&](Key bits, uint32_t position) {
      if (task.input.codec.encode(bits) == best.key) first = lesser(first, chunk.begin + position);
    });
  }
  first = Team::whole_block().min(first);
  if (threadIdx.x != 0) return;
  if (first != UINT32_MAX) atomicMin(&winner.first_index, first);
  __threadfence();
  if (atomicAdd(&winner.chunks_searched, 1) + 1 == chunks.per_row) {
    __threadfence();
    task.write(task.input.plan.locate(chunk.slice), best, __ldcg(&winner.first_index));
  }
}

}  // namespace

template <class Key>
void finish_mode(Context& context, const ModeTask<Key>& task, const Tally<Key>* candidates,
                 int64_t per_row) {
  const SlicePlan& plan = task.input.plan;
  auto* winners = context.scratch<Winner<Key>>(plan.slices);
  launch(context, elect<Key>, {plan.slices, kThreads}, candidates, static_cast<uint32_t>(per_row),
         winners);
  const RowChunks chunks = RowChunks::of(plan, 16 * context.limits.multiprocessors, 1 << 12);
  launch(context, locate_winners<Key>, {chunks.blocks(plan), kThreads}, task, chunks, winners);
}

#define THOPS_INSTANTIATE(Key) \
  template void finish_mode(Context&, const ModeTask<Key>&, const Tally<Key>*, int64_t);
THOPS_FOR_EACH_KEY_TYPE(THOPS_INSTANTIATE)

}  // namespace thops::cuda
