#include "cuda/mode/strategies.h"
#include "cuda/primitives/slices/label_counts.cuh"
#include "cuda/runtime/gate.cuh"

namespace thops::cuda {
namespace {

template <class Key>
__global__ void __launch_bounds__(kPanelThreads)
    mode_from_counts(const __grid_constant__ ModeTask<Key> task, Labeler<Key> labeler,
                     const __grid_constant__ LabelCounts all) {
  if (labeler.kHasStrays && is_raised(all.gave_up)) return;
  const Panel panel(task.input.plan, all.shape, blockIdx.x);
  const Team warp(kWarpSize, threadIdx.x / kWarpSize);
  __shared__ LabelSearch<Key> search;
  __shared__ uint32_t best_counts[kMaxPanelColumns];

  bool is_unsure = false;
  for (int column = warp.number; column < panel.columns; column += kPanelThreads / kWarpSize) {
    uint32_t counts[kLabelsPerLane];
    all.load(panel.first_slice + column, counts);
    uint32_t most = 0;
#pragma unroll
    for (const uint32_t count : counts) most = greater(most, count);
    most = warp.max(most);
    uint32_t label = kLabels;
#pragma unroll
    for (int i = kLabelsPerLane - 1; i >= 0; --i)
      label = counts[i] == most ? warp.rank * kLabelsPerLane + i : label;
    label = warp.min(label);
    // All the strays may be one value.
    is_unsure |=
        labeler.kHasStrays && warp.rank == kWarpSize - 1 && counts[kLabelsPerLane - 1] == most;
    if (warp.rank != 0) continue;
    search.labels[column] = label;
    best_counts[column] = most;
  }
  if (__syncthreads_or(is_unsure)) {
    *all.gave_up = 1;
    return;
  }
  search.run(task.input, labeler, all, panel);
  if (threadIdx.x >= panel.columns) return;
  const SlicePlan& plan = task.input.plan;
  const SliceOffsets at = plan.locate(panel.first_slice + threadIdx.x);
  const uint32_t index = search.first_positions[threadIdx.x];
  const Key key = task.input.codec.encode(task.input.data[at.input + index * plan.stride]);
  task.write(at, {best_counts[threadIdx.x], key}, index);
}

}  // namespace

template <class Key>
const uint32_t* mode_by_histogram(Context& context, const ModeTask<Key>& task) {
  const LabelCounts all = count_labels(context, task.input);
  launch(context, mode_from_counts<Key>, {all.shape.panels, kPanelThreads}, task,
         Labeler<Key>(task.input.codec), all);
  return Labeler<Key>::kHasStrays ? all.gave_up : nullptr;
}

#define THOPS_INSTANTIATE(Key) \
  template const uint32_t* mode_by_histogram(Context&, const ModeTask<Key>&);
THOPS_FOR_EACH_KEY_TYPE(THOPS_INSTANTIATE)

}  // namespace thops::cuda
