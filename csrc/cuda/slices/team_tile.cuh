#pragma once

#include <cstdlib>
#include <string>

#include "cuda/slices/tile.cuh"
#include "cuda/team.cuh"

namespace thops::cuda {

inline int knob(const char* name, int fallback) {
  const char* text = std::getenv(name);
  return text ? std::atoi(text) : fallback;
}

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
  // team `bytes_per_team` of shared memory after the tile. One row and one team must fit.
  template <class Key>
  static TeamTile of(const Context& context, const SlicePlan& plan, int keys_per_thread,
                     int64_t bytes_per_team) {
    constexpr int kLogMaxThreads = ceil_log2(kMaxBlockThreads);
    const int kLogMinThreads = knob("LOGT", 7);
    TeamTile shape{};
    shape.tile.pitch = padded_pitch(plan.length);
    shape.log_team_size = lesser(ceil_log2(ceil_div(plan.length, keys_per_thread)), kLogMaxThreads);
    // With too few slices to fill the GPU, latency is all that counts: use larger teams.
    while (shape.log_team_size < lesser(ceil_log2(plan.length), kLogMaxThreads) &&
           (plan.slices << shape.log_team_size) < context.limits.multiprocessors * 512) {
      ++shape.log_team_size;
    }
    shape.log_teams = greater(kLogMinThreads - shape.log_team_size, 0);
    shape.tile.log_slices = shape.log_teams;

    const auto bytes = [&](int log_slices, int log_teams) {
      return TileShape{log_slices, shape.tile.pitch}.shared_bytes<Key>() +
             (bytes_per_team << log_teams);
    };
    // Interleaved slices are read a sector at a time, as long as every multiprocessor gets a tile.
    const int limit = dynamic_shared_limit(context);
    while (plan.interleaved() && shape.tile.log_slices < kLogSlicesPerSector<Key> &&
           shape.tile.blocks(plan) >= 2 * context.limits.multiprocessors &&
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

// The first position of `key` in a row that holds it, for every member of the team.
template <class Key>
__device__ int first_index_of(const Team& team, const Key* row, int length, Key key) {
  int first = length;
#pragma unroll 4
  for (int i = length - 1 - team.rank; i >= 0; i -= team.size) first = row[i] == key ? i : first;
  return team.min(first);
}

}  // namespace thops::cuda
