#pragma once

#include "core/selection/topk.h"
#include "cuda/primitives/sort/on_device.h"

namespace thops::cuda {

// Writes the results. `chosen` has k for each slice in turn, in any order, and may be reordered.
template <class Key>
void write_in_order(Context& context, const TopKTask<Key>& task, SortRecord* chosen);

}  // namespace thops::cuda
