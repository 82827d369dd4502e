#pragma once

#include "core/primitives/sorting_network.h"
#include "cuda/primitives/team.cuh"

// Sorts keys in the registers of a team of up to a warp.
namespace thops::cuda {

// A bitonic merge sort that leaves member r with ranks r * KeysPerLane and up. With that many keys
// in each thread, most stages compare a thread's own registers, and few need a shuffle.
template <class Wide, int KeysPerLane>
__device__ __forceinline__ void sort_in_warp(const Team& team, Wide (&keys)[KeysPerLane]) {
  const auto keep = [](bool is_upper, Wide mine, Wide theirs) {
    return (mine < theirs) != is_upper ? mine : theirs;
  };
  sort_registers(keys);
#pragma unroll 1
  for (int half = 1; half < team.size; half *= 2) {
    // Two ascending runs are first compared end to end.
    const bool is_upper = (team.rank & half) != 0;
#pragma unroll
    for (int i = 0; i < KeysPerLane / 2; ++i) {
      const int mirror = KeysPerLane - 1 - i;
      const Wide for_front = shuffle_xor(keys[mirror], 2 * half - 1);
      const Wide for_back = shuffle_xor(keys[i], 2 * half - 1);
      keys[i] = keep(is_upper, keys[i], for_front);
      keys[mirror] = keep(is_upper, keys[mirror], for_back);
    }
#pragma unroll 1
    for (int gap = half / 2; gap > 0; gap /= 2) {
#pragma unroll
      for (Wide& key : keys) key = keep((team.rank & gap) != 0, key, shuffle_xor(key, gap));
    }
    clean_registers<0, KeysPerLane>(keys);
  }
}

}  // namespace thops::cuda
