#pragma once

#include "core/groups/problem.h"
#include "cuda/primitives/team.cuh"
#include "cuda/runtime/assertion.cuh"

// The host does not know the sizes of the groups. So a first kernel visits them all, and lists the
// parts of those that are too large for it. The order of a list changes no result.
namespace thops::cuda {

struct alignas(8) GroupPart {
  uint32_t group;
  uint32_t number;  // the parts of a group follow one another in the list
};

struct PartList {
  GroupPart* parts;
  uint32_t* size;
  uint32_t capacity;

  // For groups of over `smallest` rows, in parts of `length`.
  static int64_t capacity_for(int64_t rows, int64_t smallest, int64_t length) {
    return rows / (smallest + 1) + (rows <= smallest ? 0 : rows / length);
  }

  // A whole warp calls this. Each lane adds the first `count` parts of its group.
  __device__ __forceinline__ void add(uint32_t group, uint32_t count) const {
    if (!__any_sync(kAllLanes, count != 0)) return;
    const Team warp(ceil_log2(kWarpSize));
    const uint32_t before = warp.sum_before(count);
    uint32_t first = warp.rank == kWarpSize - 1 ? atomicAdd(size, before + count) : 0;
    first = __shfl_sync(kAllLanes, first, kWarpSize - 1) + before;
    // Only offsets that fail their assertion can ask for too many.
    if (uint64_t{first} + count > capacity) count = 0;
    if (count == 1) parts[first] = {group, 0};
    for (uint32_t lanes = __ballot_sync(kAllLanes, count > 1); lanes != 0; lanes &= lanes - 1) {
      const auto of_lane = [&](uint32_t own) {
        return __shfl_sync(kAllLanes, own, __ffs(lanes) - 1);
      };
      const uint32_t its_group = of_lane(group);
      const uint32_t its_count = of_lane(count);
      GroupPart* const its_parts = parts + of_lane(first);
      for (uint32_t i = warp.rank; i < its_count; i += kWarpSize) its_parts[i] = {its_group, i};
    }
  }
};

__device__ __forceinline__ void check_offsets(const GroupedRows& rows, int64_t group) {
  if (!rows.has_valid_offsets(group))
    fail_assertion("thops: offsets must ascend from 0 to the size of the input's dim");
}

}  // namespace thops::cuda
