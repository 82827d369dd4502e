#pragma once

#include "cuda/primitives/sort/placed_key.h"
#include "cuda/runtime/context.h"

namespace thops::cuda {

// Sorts each of `rows` rows of `length` items, with all the blocks that it needs. Returns `items`
// or `spare`, whichever has the result. Item is a FarPlacedKey.
template <class Item>
const Item* sort_on_device(Context& context, Item* items, Item* spare, int64_t rows,
                           int64_t length);

}  // namespace thops::cuda
