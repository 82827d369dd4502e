#include "cuda/mode/count_table.cuh"
#include "cuda/mode/strategies.h"
#include "cuda/primitives/slices/panels.cuh"
#include "cuda/runtime/gate.cuh"

namespace thops::cuda {
namespace {

template <class Key>
struct Winner {
  Tally<Key> tally;
  uint32_t first_index;
  uint32_t blocks_done;
};

// A warp takes each row.
template <class Key>
__global__ void __launch_bounds__(kWarpSize)
    elect(Gate gate, const Tally<Key>* candidates, uint32_t per_row, Winner<Key>* winners) {
  gate.for_each_block([&](uint32_t row) {
    const Tally<Key>* own = candidates + int64_t{row} * per_row;
    Tally<Key> best;
#pragma unroll 16
    for (uint32_t i = threadIdx.x; i < per_row; i += kWarpSize) best = better_tally(best, own[i]);
    best = team_best(Team(ceil_log2(kWarpSize)), best);
    if (threadIdx.x == 0) winners[row] = {best, UINT32_MAX, 0};
  });
}

// The blocks of a row take its tiles in turn, from the front, and stop after the first find.
template <class Key>
__global__ void __launch_bounds__(kPanelThreads)
    locate_winners(Gate gate, const __grid_constant__ ModeTask<Key> task,
                   const __grid_constant__ PanelShape shape, uint32_t blocks_per_row,
                   Winner<Key>* winners) {
  gate.for_each_block([&](uint32_t block) {
    const uint32_t row = block / blocks_per_row;
    Winner<Key>& winner = winners[row];
    const Tally<Key> best = winner.tally;
    const PanelReader<Key> reader(task.input, shape, Panel(task.input.plan, shape, row));
    __shared__ uint32_t in_block;
    if (threadIdx.x == 0) in_block = UINT32_MAX;
    __syncthreads();
    uint32_t known = UINT32_MAX;
#pragma unroll 1
    for (uint32_t tile = block - row * blocks_per_row;
         tile < shape.tiles && reader.earliest(tile) < known; tile += blocks_per_row) {
      known = __ldcg(&winner.first_index);
      const Batch<Key> batch = reader.load(tile);
      uint32_t found = 0;
#pragma unroll
      for (int i = 0; i < batch.kLength; ++i)
        found |= uint32_t{task.input.codec.encode(batch[i]) == best.key} << i;
      found &= batch.present;
      if (found == 0) continue;
      const uint32_t first = reader.position(tile, __ffs(found) - 1);
      // Where the key is frequent, nearly every thread finds one.
      if (first < known && first < atomicMin(&in_block, first))
        atomicMin(&winner.first_index, first);
      break;
    }
    __threadfence();
    __syncthreads();
    if (threadIdx.x == 0 && atomicAdd(&winner.blocks_done, 1) + 1 == blocks_per_row) {
      __threadfence();
      task.write(task.input.plan.locate(row), best, __ldcg(&winner.first_index));
    }
  });
}

}  // namespace

template <class Key>
void finish_mode(Context& context, const ModeTask<Key>& task, const Tally<Key>* candidates,
                 int64_t per_row, const uint32_t* flag) {
  const SlicePlan& plan = task.input.plan;
  auto* winners = context.scratch<Winner<Key>>(plan.slices);
  launch_if(context, flag, elect<Key>, {plan.slices, kWarpSize}, candidates,
            static_cast<uint32_t>(per_row), winners);
  const PanelShape shape(task.input);
  const int64_t blocks_per_row =
      std::clamp<int64_t>(4 * context.device.multiprocessors / plan.slices, 1, shape.tiles);
  launch_if(context, flag, locate_winners<Key>, {plan.slices * blocks_per_row, kPanelThreads}, task,
            shape, static_cast<uint32_t>(blocks_per_row), winners);
}

template void finish_mode(Context&, const ModeTask<int16_t>&, const Tally<int16_t>*, int64_t,
                          const uint32_t*);
template void finish_mode(Context&, const ModeTask<int32_t>&, const Tally<int32_t>*, int64_t,
                          const uint32_t*);
template void finish_mode(Context&, const ModeTask<int64_t>&, const Tally<int64_t>*, int64_t,
                          const uint32_t*);

}  // namespace thops::cuda
