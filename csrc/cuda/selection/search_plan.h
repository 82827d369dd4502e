#pragma once

#include <cmath>

#include "core/strides/slice_plan.h"
#include "cuda/runtime/context.h"

// How large a sample the steps of search.h take, and how many blocks share a panel.
namespace thops::cuda {

struct Sampling {
  // A block's sample is limited by its shared memory. With several, a bracket has their median
  // ends.
  static constexpr uint32_t kSeveral = 32;

  uint32_t length;
  uint32_t samples;  // 1 or kSeveral
  float deviations;  // of the rank in the sample, to each side
  uint32_t slack;    // in ranks of the sample, for what the elements of a pack have in common

  // In ranks of the sample, around one that has `share` of the slice before it.
  THOPS_INLINE float margin(float share) const {
    // The variance of a median is pi / 2 times that of a mean.
    const float variance = static_cast<float>(length) * share * (1 - share);
    return deviations * sqrtf(samples == 1 ? variance : variance * (1.57F / kSeveral)) +
           static_cast<float>(slack);
  }
};

struct SearchRequest {
  const SlicePlan& plan;
  int width;
  float share;  // of a slice before the rank, or a half if the host does not know
  bool keeps_smaller;
  int64_t jobs;  // panels times targets
  int64_t tiles;
  int64_t resident_blocks;
  float batches_per_list;  // that a warp's list holds whole
  int max_tiles_per_list;
};

struct SearchPlan {
  Sampling sampling;
  int64_t blocks_per_group;
};

SearchPlan plan_search(const Context& context, const SearchRequest& request);

}  // namespace thops::cuda
