#pragma once

#include "core/selection/topk.h"
#include "cuda/runtime/context.h"

namespace thops::cuda {

// One of a long slice's top k. One type for all keys, because each instance of a sort is slow to
// compile.
struct Chosen {
  int64_t key;
  uint32_t slice;
  uint32_t index;
};

// Writes the results. `chosen` has k for each slice in turn, in any order, and may be reordered.
template <class Key>
void write_in_order(Context& context, const TopKTask<Key>& task, Chosen* chosen);

}  // namespace thops::cuda
