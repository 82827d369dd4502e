#pragma once

#include "cuda/runtime/context.h"

namespace thops::cuda {

// An element of some slice. One type serves all keys, because each instance of a sort is slow to
// compile.
struct SortRecord {
  int64_t key;
  uint32_t slice;
  uint32_t index;
};

// Sorts by slice, then by key, then by index, with all the blocks that it needs.
void sort_on_device(Context& context, SortRecord* records, int64_t count);

}  // namespace thops::cuda
