#pragma once

#include <algorithm>

#include "core/primitives/fold/order.h"
#include "core/strides/index_map.h"
#include "cuda/primitives/slices/alignment.h"
#include "cuda/runtime/context.h"

namespace thops::cuda {

// Where a rule's order is free, a slice is cut into even leaves, and a thread takes its packs of
// one in batches. The positions in a leaf fit in 16 bits.
inline constexpr int kPacksPerBatch = 4;
inline constexpr int kFewestPacksPerThread = 8;
inline constexpr int kLongestFreeLeaf = 1 << 16;

// What the shape of a kernel depends on.
struct FoldRequest {
  const Context& context;
  const SlicePlan& plan;
  const SlicePlan& positions;
  const void* data;
  int width;

  // More repay a thread's setting up, as long as there are a few waves of threads.
  int64_t packs_per_thread() const {
    const int64_t packs = plan.slices * plan.length / (kPackBytes / width);
    return std::clamp<int64_t>(packs / resident_threads(context) / 12 * 8, kFewestPacksPerThread,
                               24);
  }
};

}  // namespace thops::cuda
