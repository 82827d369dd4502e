#include "cuda/mode/strategies.h"
#include "cuda/primitives/slices/team_tile.cuh"
#include "cuda/primitives/slices/thread_slice.cuh"
#include "cuda/primitives/sort/in_warp.cuh"

namespace thops::cuda {
namespace {

constexpr int kLogBlockThreads = 7;

// The longest run among the first `counted` ranks of the sorted keys.
template <class Key, class Wide, int KeysPerLane>
__device__ __forceinline__ Tally<Key> longest_run(const Team& team, const Wide (&keys)[KeysPerLane],
                                                  int counted) {
  const int first_rank = team.rank * KeysPerLane;
  const Wide previous = __shfl_up_sync(kAllLanes, keys[KeysPerLane - 1], 1);
  const auto starts_run = [&](int i) { return keys[i] != (i == 0 ? previous : keys[i - 1]); };

  // A run may come in from earlier members: it starts at the last start that any of them has.
  int last_start = -first_rank;
#pragma unroll
  for (int i = 0; i < KeysPerLane; ++i) last_start = starts_run(i) ? i : last_start;
  last_start += first_rank;
#pragma unroll 1
  for (int step = 1; step < team.size; step *= 2) {
    last_start = greater(last_start, __shfl_up_sync(kAllLanes, last_start, step, team.size));
  }
  const int incoming = __shfl_up_sync(kAllLanes, last_start, 1);
  int run = team.rank == 0 ? 0 : first_rank - incoming;

  // The length above the mirrored rank, so that the largest is the first of the longest runs.
  int best = 0;
#pragma unroll
  for (int i = 0; i < KeysPerLane; ++i) {
    run = starts_run(i) ? 1 : run + 1;
    if (i < counted - first_rank)
      best = greater(best, run * kMaxWarpSliceLength + (KeysPerLane - 1 - i));
  }
  if (best != 0) best += kMaxWarpSliceLength - KeysPerLane - first_rank;
  best = team.max(best);

  const int rank = kMaxWarpSliceLength - 1 - best % kMaxWarpSliceLength;
  const Wide key =
      __shfl_sync(kAllLanes, ThreadSlice<Key, KeysPerLane>::pick(keys, rank % KeysPerLane),
                  rank / KeysPerLane, team.size);
  return best == 0 ? Tally<Key>{}
                   : Tally<Key>{uint32_t(best / kMaxWarpSliceLength), static_cast<Key>(key)};
}

template <class Key, int KeysPerLane>
__global__ void __launch_bounds__(kMaxBlockThreads)
    mode_by_sorting(const __grid_constant__ ModeTask<Key> task, TileShape shape,
                    int log_team_size) {
  __builtin_assume(log_team_size <= 5);
  SharedArena arena;
  const Tile<Key> tile(task.input, shape, arena);
  const Team team(log_team_size);
  const int length = static_cast<int>(task.input.length());
  const Key* row = tile.row(team.number);

  WideKey<Key> keys[KeysPerLane];
#pragma unroll
  for (int i = 0; i < KeysPerLane; ++i) {
    const int position = team.rank + i * team.size;
    keys[i] = position < length ? row[position] : kMaxKey<Key>;
  }
  sort_in_warp(team, keys);

  int counted = length;
  if (task.ignore_nan) {
    counted = 0;
#pragma unroll
    for (const auto key : keys) counted += key != kMaxKey<Key>;
    counted = team.sum(counted);
  }
  const Tally<Key> best = longest_run<Key>(team, keys, counted);
  const uint32_t index = first_index_of(team, row, length, best.key);
  if (team.rank == 0 && tile.is_real(team.number))
    task.write(tile.offsets(team.number), best, index);
}

}  // namespace

template <class Key>
void mode_by_warp(Context& context, const ModeTask<Key>& task) {
  const SlicePlan& plan = task.input.plan;
  const int log_team_size = ceil_log2(ceil_div(plan.length, kMaxWarpSliceLength / kWarpSize));
  // A size between the powers of two keeps the padding from doubling the work.
  const auto kernel =
      plan.length <= 12 << log_team_size ? mode_by_sorting<Key, 12> : mode_by_sorting<Key, 16>;
  // Eight interleaved slices fill a sector if their keys have 4 bytes; narrower ones get 16.
  const int log_least_slices = plan.interleaved() ? lesser(kLogSlicesPerSector<Key>, 4) : 0;
  const TileShape shape{greater(kLogBlockThreads - log_team_size, log_least_slices),
                        padded_pitch(plan.length)};
  launch(context, kernel,
         {shape.blocks(plan), shape.slices() << log_team_size, shape.shared_bytes<Key>()}, task,
         shape, log_team_size);
}

#define THOPS_INSTANTIATE(Key) template void mode_by_warp(Context&, const ModeTask<Key>&);
THOPS_FOR_EACH_KEY_TYPE(THOPS_INSTANTIATE)

}  // namespace thops::cuda
