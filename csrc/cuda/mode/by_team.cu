#include "cuda/mode/count_table.cuh"
#include "cuda/mode/strategies.h"
#include "cuda/primitives/slices/team_tile.cuh"

namespace thops::cuda {
namespace {

constexpr int kByteKeys = 256;
constexpr int kKeysPerThread = 8;
constexpr int64_t kMaxLength = 1 << 15;

template <class Key>
__device__ Tally<Key> count_directly(const ModeTask<Key>& task, const Team& team, const Key* row,
                                     uint32_t* counts) {
  for (int i = team.rank; i < kByteKeys; i += team.size) counts[i] = 0;
  team.sync();
  for (int i = team.rank; i < task.input.plan.length; i += team.size) {
    atomicAdd(counts + key_ordinal(row[i]), 1);
  }
  team.sync();
  Tally<Key> mine;
  for (int i = team.rank; i < kByteKeys; i += team.size) {
    task.consider(mine, key_at_ordinal<Key>(i), counts[i]);
  }
  return team_best(team, mine);
}

template <class Key>
__global__ void __launch_bounds__(kMaxBlockThreads)
    mode_of_tile(const __grid_constant__ ModeTask<Key> task, TeamTile shape, int slots) {
  SharedArena arena;
  const Tile<Key> tile(task.input, shape.tile, arena);
  const Team team(shape.log_team_size);
  const int length = static_cast<int>(task.input.plan.length);
  // Byte keys use their team's table as plain counters.
  uint32_t* counts = SharedArena(arena).take<uint32_t>(0) + team.number * kByteKeys;
  CountTable<Key> table(team, shape.teams(), slots, arena);

  for (int number = team.number; number < shape.tile.slices(); number += shape.teams()) {
    const Key* row = tile.row(number);
    Tally<Key> best;
    if constexpr (sizeof(Key) == 1) {
      best = count_directly(task, team, row, counts);
    } else {
      table.clear();
      bool fits = true;
      for (int i = team.rank; fits && i < length; i += team.size) fits = table.add(row[i]);
      if (team.any_neighbour(!fits)) {
        team.sync();
        for (int i = team.rank; i < length; i += team.size) table.as_keys()[i] = row[i];
        best = best_by_sorting(team, table.as_keys(), length, task.ignore_nan);
      } else {
        best = table.best(task.ignore_nan);
      }
    }
    const int index = first_index_of(team, row, length, best.key);
    if (team.rank == 0 && tile.is_real(number)) task.write(tile.offsets(number), best, index);
    team.sync();
  }
}

// Half full at worst, so that a key takes 1.4 probes on average; fuller where memory is short.
template <class Key>
int table_slots(const Context& context, const SlicePlan& plan) {
  if (sizeof(Key) == 1) return kByteKeys * 4 / CountTable<Key>::kBytesPerSlot;
  const int64_t row_bytes = TileShape{0, padded_pitch(plan.length)}.shared_bytes<Key>();
  const int64_t room = (dynamic_shared_limit(context) - row_bytes) / CountTable<Key>::kBytesPerSlot;
  return static_cast<int>(lesser(2 * plan.length + 3, room) / 4 * 4);
}

}  // namespace

template <class Key>
bool fits_mode_by_team(const Context& context, const SlicePlan& plan) {
  return plan.length <= kMaxLength &&
         (sizeof(Key) == 1 || table_slots<Key>(context, plan) >= plan.length * 5 / 4);
}

template <class Key>
void mode_by_team(Context& context, const ModeTask<Key>& task) {
  const SlicePlan& plan = task.input.plan;
  const int slots = table_slots<Key>(context, plan);
  const TeamTile shape =
      TeamTile::of<Key>(context, plan, kKeysPerThread, slots * CountTable<Key>::kBytesPerSlot);
  launch(context, mode_of_tile<Key>, shape.grid(plan), task, shape, slots);
}

#define THOPS_INSTANTIATE(Key)                                            \
  template bool fits_mode_by_team<Key>(const Context&, const SlicePlan&); \
  template void mode_by_team(Context&, const ModeTask<Key>&);
THOPS_FOR_EACH_KEY_TYPE(THOPS_INSTANTIATE)

}  // namespace thops::cuda
