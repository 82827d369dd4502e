#include "cuda/mode/strategies.h"
#include "cuda/primitives/slices/seats.cuh"
#include "cuda/primitives/slices/thread_slice.cuh"
#include "cuda/primitives/sort/in_warp.cuh"
#include "cuda/runtime/gate.cuh"

namespace thops::cuda {
namespace {

using Key = int32_t;
constexpr int kLogKeysPerLane = 4;
constexpr int kKeysPerLane = 1 << kLogKeysPerLane;
constexpr int kMaxRanks = kKeysPerLane * kWarpSize;

// The longest run among the first `counted` ranks of the sorted keys.
__device__ __forceinline__ Tally<Key> longest_run(const Team& team, const Key (&keys)[kKeysPerLane],
                                                  int counted) {
  const int first_rank = team.rank * kKeysPerLane;
  const Key previous = __shfl_up_sync(kAllLanes, keys[kKeysPerLane - 1], 1);
  const auto starts_run = [&](int i) { return keys[i] != (i == 0 ? previous : keys[i - 1]); };

  // A run may come in from earlier members: it starts at the last start that any of them has.
  int last_start = -first_rank;
#pragma unroll
  for (int i = 0; i < kKeysPerLane; ++i) last_start = starts_run(i) ? i : last_start;
  last_start += first_rank;
#pragma unroll 1
  for (int step = 1; step < team.size; step *= 2)
    last_start = greater(last_start, __shfl_up_sync(kAllLanes, last_start, step, team.size));
  const int incoming = __shfl_up_sync(kAllLanes, last_start, 1);
  int run = team.rank == 0 ? 0 : first_rank - incoming;

  // The length above the mirrored rank, so that the largest is the first of the longest runs.
  int best = 0;
#pragma unroll
  for (int i = 0; i < kKeysPerLane; ++i) {
    run = starts_run(i) ? 1 : run + 1;
    if (i < counted - first_rank) best = greater(best, run * kMaxRanks + (kKeysPerLane - 1 - i));
  }
  if (best != 0) best += kMaxRanks - kKeysPerLane - first_rank;
  best = team.max(best);

  const int rank = kMaxRanks - 1 - best % kMaxRanks;
  const Key key =
      __shfl_sync(kAllLanes, ThreadSlice<Key, kKeysPerLane>::pick(keys, rank % kKeysPerLane),
                  rank / kKeysPerLane, team.size);
  return best == 0 ? Tally<Key>{} : Tally<Key>{static_cast<uint32_t>(best / kMaxRanks), key};
}

__global__ void __launch_bounds__(max_seated_threads(sizeof(Key)))
    mode_by_sorting(Gate gate, const __grid_constant__ ModeTask<Key> task,
                    const __grid_constant__ SeatShape shape) {
  gate.for_each_block([&](uint32_t block) {
    Seats<Key> seats(task.input.plan, shape, block);
    const Team& team = seats.team;
    __builtin_assume(team.size <= kWarpSize);
    seats.load<kKeysPerLane / kPerPack<Key>>(task.input);
    const auto length = static_cast<int>(task.input.length());
    const uint32_t present = seats.present(0, length);

    Key keys[kKeysPerLane];
    Key sorted[kKeysPerLane];
#pragma unroll
    for (int first = 0; first < kKeysPerLane; first += kPerPack<Key>) {
      const uint4 pack = seats.seat()[first / kPerPack<Key>];
#pragma unroll
      for (int i = first; i < first + kPerPack<Key>; ++i) {
        const Key key = task.input.codec.encode(element_of<Key>(pack, i - first));
        sorted[i] = keys[i] = (present >> i & 1) != 0 ? key : kMaxKey<Key>;
      }
    }
    sort_in_warp(team, sorted);

    int counted = length;
    if (task.ignore_nan) {
      counted = 0;
#pragma unroll
      for (const Key key : keys) counted += key != kMaxKey<Key>;
      counted = team.sum(counted);
    }
    const Tally<Key> best = longest_run(team, sorted, counted);

    uint32_t found = 0;
#pragma unroll
    for (int i = 0; i < kKeysPerLane; ++i) found |= uint32_t{keys[i] == best.key} << i;
    found &= present;
    const int place = team.min(found != 0 ? seats.first_place() + __ffs(found) - 1 : INT32_MAX);
    if (team.rank == 0 && seats.is_real) task.write(seats.at, best, place - seats.lead);
  });
}

}  // namespace

SeatShape shape_of_sorting_warps(const Context& context, const KeyedSlices<int32_t>& input) {
  const SeatShape shape = shape_of_seats(context, {.plan = input.plan,
                                                   .data = input.data,
                                                   .width = sizeof(Key),
                                                   .length = input.plan.length,
                                                   .log_longest_seat = kLogKeysPerLane});
  return shape.team_size.value() <= kWarpSize ? shape : SeatShape{};
}

void mode_by_warp(Context& context, const ModeTask<int32_t>& task, const SeatShape& shape,
                  const uint32_t* flag) {
  launch_if(context, flag, mode_by_sorting, grid_of(shape, task.input.plan), task, shape);
}

}  // namespace thops::cuda
