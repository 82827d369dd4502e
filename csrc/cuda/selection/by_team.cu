#include "core/tuning/gpu_limits.h"
#include "cuda/primitives/sort/in_team.cuh"
#include "cuda/selection/strategies.h"
#include "cuda/selection/team_selector.cuh"

namespace thops::cuda {
namespace {

constexpr int kKeysPerThread = 32;

// From this many targets on, one sort costs less than a search for each. Its cost per key grows
// with the square of the logarithm, and a search's does not.
__device__ int min_targets_to_sort(int length) {
  const int log_length = bit_width(static_cast<uint32_t>(length - 1));
  return greater(8, log_length * log_length / 14);
}

template <class Key>
__device__ uint32_t* take_bins(const Team& team, SharedArena& arena) {
  constexpr int kPerThread = TeamSelector<Key>::kBinsPerThread;
  return arena.take<uint32_t>(blockDim.x * kPerThread) + team.number * team.size * kPerThread;
}

template <class Key>
__global__ void __launch_bounds__(kMaxBlockThreads)
    select_in_tile(const __grid_constant__ SelectTask<Key> task, TeamTile shape) {
  SharedArena arena;
  const Tile<Key> tile(task.input, shape.tile, arena);
  const Team team(shape.log_team_size);
  uint32_t* bins = take_bins<Key>(team, arena);
  const int length = static_cast<int>(task.input.length());
  const bool sorts = task.targets() >= min_targets_to_sort(length) && task.indices == nullptr;

  for (int slice = team.number; slice < shape.tile.slices(); slice += shape.teams()) {
    Key* row = tile.row(slice);
    const TeamSelector<Key> selector(team, row, length, bins);
    const uint32_t nans = task.counts_nans() ? selector.count_largest_keys() : 0;

    if (sorts) {
      team_sort(team, row, length, [](Key a, Key b) { return a < b; });
      for (int64_t number = team.rank; number < task.targets() && tile.is_real(slice);
           number += team.size) {
        const Target target = task.target(number, nans);
        task.write(tile.offsets(slice), number, target, {row[target.rank]},
                   {row[target.next_rank()]});
      }
      continue;
    }
    const auto found_at = [&](Key key) {
      return Found<Key>{key, task.indices ? first_index_of(team, row, length, key) : 0};
    };
    for (int64_t number = 0; number < task.targets(); ++number) {
      const Target target = task.target(number, nans);
      const Found<Key> found = found_at(selector.at_rank(target.rank));
      Found<Key> next = found;
      if (team.any_neighbour(target.weight > 0)) {
        const Key following = selector.after(found.key, target.rank);
        next = found_at(target.weight > 0 ? following : found.key);
      }
      if (team.rank == 0 && tile.is_real(slice))
        task.write(tile.offsets(slice), number, target, found, next);
    }
  }
}

template <class Key>
__global__ void __launch_bounds__(kMaxBlockThreads)
    topk_of_tile(const __grid_constant__ TopKTask<Key> task, TeamTile shape) {
  SharedArena arena;
  const Tile<Key> tile(task.input, shape.tile, arena);
  const Team team(shape.log_team_size);
  uint32_t* bins = take_bins<Key>(team, arena);
  uint16_t* chosen = arena.take<uint16_t>(shape.teams() * task.k) + team.number * task.k;
  const int length = static_cast<int>(task.input.length());
  // Ties go to the earliest, so each thread takes a stretch; an odd one avoids bank conflicts.
  const int stretch = (length + team.size - 1) >> team.log_size | 1;
  const int begin = team.rank * stretch;
  const int end = lesser(begin + stretch, length);

  for (int slice = team.number; slice < shape.tile.slices(); slice += shape.teams()) {
    const Key* row = tile.row(slice);
    const Key last = TeamSelector<Key>(team, row, length, bins).at_rank(task.k - 1);

    // Smaller keys are counted in the low half, and keys equal to the last in the high half.
    uint32_t counts = 0;
#pragma unroll 4
    for (int i = begin; i < end; ++i) counts += (row[i] < last) + (uint32_t{row[i] == last} << 16);
    const uint32_t before = team.sum_before(counts);
    uint32_t smaller_place = before & 0xffff;
    uint32_t tie_place = (team.sum(counts) & 0xffff) + (before >> 16);
    team.sync();
    for (int i = begin; i < end && counts != 0; ++i) {
      if (row[i] > last) continue;
      const uint32_t place = row[i] < last ? smaller_place++ : tie_place++;
      if (place < task.k) chosen[place] = static_cast<uint16_t>(i);
    }

    team_sort(team, chosen, static_cast<int>(task.k), [&](uint16_t a, uint16_t b) {
      return row[a] < row[b] || (row[a] == row[b] && a < b);
    });
    for (uint32_t rank = team.rank; rank < task.k && tile.is_real(slice); rank += team.size) {
      task.write(tile.offsets(slice), rank, row[chosen[rank]], chosen[rank]);
    }
  }
}

template <class Key, class Task>
bool launch_if_fits(Context& context, void (*kernel)(Task, TeamTile), const Task& task,
                    int64_t bytes_per_team) {
  const SlicePlan& plan = task.input.plan;

  if (plan.length > kMaxTeamSliceLength) return false;
  const TeamTile shape = TeamTile::of<Key>(context, plan, kKeysPerThread, bytes_per_team,
                                           TeamSelector<Key>::kBinsPerThread * sizeof(uint32_t));
  if (shape.shared_bytes > dynamic_shared_limit(context)) return false;
  launch(context, kernel, shape.grid(plan), task, shape);
  return true;
}

}  // namespace

template <class Key>
bool select_by_team(Context& context, const SelectTask<Key>& task) {
  return launch_if_fits<Key>(context, select_in_tile<Key>, task, 0);
}

template <class Key>
bool select_by_team(Context& context, const TopKTask<Key>& task) {
  return launch_if_fits<Key>(context, topk_of_tile<Key>, task, int64_t{task.k} * sizeof(uint16_t));
}

#define THOPS_INSTANTIATE(Key)                                    \
  template bool select_by_team(Context&, const SelectTask<Key>&); \
  template bool select_by_team(Context&, const TopKTask<Key>&);
THOPS_FOR_EACH_KEY_TYPE(THOPS_INSTANTIATE)

}  // namespace thops::cuda
