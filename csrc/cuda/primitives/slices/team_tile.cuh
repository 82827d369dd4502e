#pragma once

#include "cuda/primitives/slices/tile.cuh"
#include "cuda/primitives/team.cuh"

namespace thops::cuda {

// A tile whose rows are worked on by teams. With fewer teams than rows, each takes several in turn.
struct TeamTile {
  TileShape tile;
  int log_team_size;
  int log_teams;
  int shared_bytes;

  THOPS_INLINE int teams() const { return 1 << log_teams; }

  Grid grid(const SlicePlan& plan) const {
    return {tile.blocks(plan), teams() << log_team_size, shared_bytes};
  }

  // Gives each thread at most `keys_per_thread` keys of a row where the block size allows, and each
  // team and thread the given shared memory after the tile. The caller checks that this fits.
  template <class Key>
  static TeamTile of(const Context& context, const SlicePlan& plan, int keys_per_thread,
                     int64_t bytes_per_team, int64_t bytes_per_thread = 0) {
    constexpr int kLogMaxThreads = ceil_log2(kMaxBlockThreads);
    constexpr int kLogMinThreads = 7;
    TeamTile shape{};
    shape.tile.pitch = padded_pitch(plan.length);
    shape.log_team_size = lesser(ceil_log2(ceil_div(plan.length, keys_per_thread)), kLogMaxThreads);
    // With too few slices to fill the GPU, latency is all that counts: use larger teams.
    while (shape.log_team_size < lesser(ceil_log2(plan.length), kLogMaxThreads) &&
           (plan.slices << shape.log_team_size) < resident_threads(context) / 4) {
      ++shape.log_team_size;
    }
    shape.log_teams = greater(kLogMinThreads - shape.log_team_size, 0);
    shape.tile.log_slices = shape.log_teams;

    const auto bytes = [&](int log_slices, int log_teams) {
      return TileShape{log_slices, shape.tile.pitch}.shared_bytes<Key>() +
             round_up((bytes_per_team + (bytes_per_thread << shape.log_team_size)) << log_teams,
                      16);
    };
    // Interleaved slices are read a sector at a time, as long as every multiprocessor gets a tile.
    const int limit = dynamic_shared_limit(context);
    while (plan.interleaved() && shape.tile.log_slices < kLogSlicesPerSector<Key> &&
           shape.tile.blocks(plan) >= 2 * context.device.multiprocessors &&
           bytes(shape.tile.log_slices + 1, shape.log_teams) <= limit) {
      ++shape.tile.log_slices;
    }
    while (shape.log_teams < shape.tile.log_slices &&
           shape.log_teams + shape.log_team_size < kLogMaxThreads &&
           bytes(shape.tile.log_slices, shape.log_teams + 1) <= limit) {
      ++shape.log_teams;
    }
    shape.shared_bytes = static_cast<int>(bytes(shape.tile.log_slices, shape.log_teams));
    return shape;
  }
};

// Calls visit(key, position) on this member's share of a row, in ascending order of position.
template <class Key, class Visit>
__device__ __forceinline__ void for_each_of_row(const Team& team, const Key* row, int length,
                                                Visit visit) {
  constexpr int kBatch = 8;
  int position = team.rank;
  for (; position + (kBatch - 1) * team.size < length; position += kBatch * team.size) {
    Key keys[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) keys[i] = row[position + i * team.size];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) visit(keys[i], position + i * team.size);
  }
#pragma unroll 1
  for (; position < length; position += team.size) visit(row[position], position);
}

// The first position of `key` in a row that holds it, for every member of the team.
template <class Key>
__device__ uint32_t first_index_of(const Team& team, const Key* row, int length, Key key) {
  int first = length;
  for_each_of_row(team, row, length, [&](Key other, int position) {
    if (other == key) first = lesser(first, position);
  });
  return team.min(first);
}

}  // namespace thops::cuda
