#include "cuda/primitives/slices/label_counts.cuh"
#include "cuda/runtime/launch.cuh"
#include "cuda/selection/strategies.h"

namespace thops::cuda {
namespace {

using Key = int8_t;

// For every lane of a warp.
__device__ uint32_t label_at(const Team& warp, const uint32_t (&counts)[kLabelsPerLane],
                             uint32_t before, uint32_t rank) {
  uint32_t passed = 0;
#pragma unroll
  for (const uint32_t count : counts) passed += (before += count) <= rank;
  return warp.sum(passed);
}

// A block takes one target of one panel.
__global__ void __launch_bounds__(kPanelThreads)
    select_from_counts(const __grid_constant__ SelectTask<Key> task, Labeler<Key> labeler,
                       const __grid_constant__ LabelCounts all) {
  const auto panels = static_cast<uint32_t>(all.shape.panels);
  const uint32_t number = blockIdx.x / panels;
  const Panel panel(task.input.plan, all.shape, blockIdx.x - number * panels);
  const Target target = task.target(number, 0);
  const Team warp(kWarpSize, threadIdx.x / kWarpSize);

  __shared__ LabelSearch<Key> searches[2];
  for (int column = warp.number; column < panel.columns; column += kPanelThreads / kWarpSize) {
    uint32_t counts[kLabelsPerLane];
    all.load(panel.first_slice + column, counts);
    uint32_t total = 0;
#pragma unroll
    for (const uint32_t count : counts) total += count;
    const uint32_t before = warp.sum_before(total);
    const uint32_t label = label_at(warp, counts, before, target.rank);
    const uint32_t next_label = label_at(warp, counts, before, target.next_rank());
    if (warp.rank != 0) continue;
    searches[0].labels[column] = label;
    searches[1].labels[column] = next_label;
  }
  const int last = target.weight > 0;
#pragma unroll 1
  for (int side = 0; side <= last && task.indices != nullptr; ++side)
    searches[side].run(task.input, labeler, all, panel);
  __syncthreads();
  if (threadIdx.x >= panel.columns) return;
  const auto found_by = [&](const LabelSearch<Key>& search) {
    return Found<Key>{key_at_ordinal<Key>(search.labels[threadIdx.x]),
                      task.indices ? search.first_positions[threadIdx.x] : 0};
  };
  task.write(task.input.plan.locate(panel.first_slice + threadIdx.x), number, target,
             found_by(searches[0]), found_by(searches[last]));
}

}  // namespace

void select_by_counting(Context& context, const SelectTask<Key>& task) {
  const LabelCounts all = count_labels(context, task.input);
  launch(context, select_from_counts, {all.shape.panels * task.targets(), kPanelThreads}, task,
         Labeler<Key>(task.input.codec), all);
}

}  // namespace thops::cuda
