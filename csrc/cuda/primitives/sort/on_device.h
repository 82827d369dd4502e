#pragma once

#include "core/base/arithmetic.h"
#include "cuda/primitives/sort/placed_key.h"
#include "cuda/runtime/context.h"

// These sort each of `rows` rows of `length` items, with all the blocks that they need. They return
// `items` or `spare`, whichever has the result. Item is a FarPlacedKey.
namespace thops::cuda {

template <class Item>
const Item* sort_by_merging(Context& context, Item* items, Item* spare, int64_t rows,
                            int64_t length);

// Items with equal keys stay in the order that they have.
template <class Item>
const Item* sort_by_radix(Context& context, Item* items, Item* spare, int64_t rows, int64_t length,
                          int key_bytes);

// Merging takes a pass each time the length doubles, and the radix sort one for each byte.
inline bool radix_beats_merging(int64_t length, int key_bytes) {
  return ceil_log2(length) >= 12 + key_bytes * 5 / 4;
}

}  // namespace thops::cuda
