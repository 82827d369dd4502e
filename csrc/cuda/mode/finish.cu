#include "cuda/mode/count_table.cuh"
#include "cuda/mode/strategies.h"
#include "cuda/primitives/slices/rows.cuh"
#include "cuda/runtime/gate.cuh"

namespace thops::cuda {
namespace {

constexpr int kThreads = 512;
constexpr int64_t kHeadLength = 2048;

template <class Key>
struct Winner {
  Tally<Key> tally;
  uint32_t first_index;
  uint32_t chunks_searched;
};

// Every thread of the block gets the first position of `key`, or UINT32_MAX.
template <class Key>
__device__ uint32_t search(KeyCodec<Key> codec, const Key* bits, uint32_t count, Key key) {
  uint32_t first = UINT32_MAX;
  for_each_element(bits, count, [&](Key element, uint32_t position) {
    if (codec.encode(element) == key) first = lesser(first, position);
  });
  return Team::whole_block().min(first);
}

// Also searches the row's head: a frequent key turns up there, which spares a pass.
template <class Key>
__global__ void __launch_bounds__(kThreads)
    elect(Gate gate, const __grid_constant__ KeyedSlices<Key> rows, const Tally<Key>* candidates,
          uint32_t per_row, Winner<Key>* winners) {
  gate.for_each_block([&](uint32_t block_number) {
    const Tally<Key>* own = candidates + int64_t{block_number} * per_row;
    Tally<Key> best;
#pragma unroll 4
    for (uint32_t i = threadIdx.x; i < per_row; i += kThreads) best = better_tally(best, own[i]);
    best = team_best(Team::whole_block(), best);
    const uint32_t first = search(rows.codec, rows.data + rows.plan.locate(block_number).input,
                                  lesser(rows.plan.length, kHeadLength), best.key);
    if (threadIdx.x == 0) winners[block_number] = {best, first, 0};
  });
}

template <class Key>
__global__ void __launch_bounds__(kThreads)
    locate_winners(Gate gate, const __grid_constant__ ModeTask<Key> task, RowChunks chunks,
                   Winner<Key>* winners) {
  gate.for_each_block([&](uint32_t block_number) {
    const RowChunk<Key> chunk(task.input, chunks, block_number);
    Winner<Key>& winner = winners[chunk.slice];
    const Tally<Key> best = winner.tally;
    // A vote, because another block may lower the index between two threads' reads of it.
    const bool is_settled =
        __syncthreads_or(__ldcg(&winner.first_index) < chunk.begin + chunk.size);
    const uint32_t found =
        is_settled ? UINT32_MAX : search(task.input.codec, chunk.bits, chunk.size, best.key);
    if (threadIdx.x != 0) return;
    if (found != UINT32_MAX) atomicMin(&winner.first_index, chunk.begin + found);
    __threadfence();
    if (atomicAdd(&winner.chunks_searched, 1) + 1 == chunks.per_row) {
      __threadfence();
      task.write(task.input.plan.locate(chunk.slice), best, __ldcg(&winner.first_index));
    }
  });
}

}  // namespace

template <class Key>
void finish_mode(Context& context, const ModeTask<Key>& task, const Tally<Key>* candidates,
                 int64_t per_row, const uint32_t* flag) {
  const SlicePlan& plan = task.input.plan;
  auto* winners = context.scratch<Winner<Key>>(plan.slices);
  launch_if(context, flag, elect<Key>, {plan.slices, kThreads}, task.input, candidates,
            static_cast<uint32_t>(per_row), winners);
  const RowChunks chunks = RowChunks::of(plan, 4 * context.device.multiprocessors, 1 << 12);
  launch_if(context, flag, locate_winners<Key>, {chunks.blocks(plan), kThreads}, task, chunks,
            winners);
}

template void finish_mode(Context&, const ModeTask<int16_t>&, const Tally<int16_t>*, int64_t,
                          const uint32_t*);
template void finish_mode(Context&, const ModeTask<int32_t>&, const Tally<int32_t>*, int64_t,
                          const uint32_t*);
template void finish_mode(Context&, const ModeTask<int64_t>&, const Tally<int64_t>*, int64_t,
                          const uint32_t*);

}  // namespace thops::cuda
