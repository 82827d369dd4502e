#pragma once

#include "core/selection/topk.h"
#include "cuda/primitives/sort/placed_key.h"
#include "cuda/runtime/context.h"

// Takes slices to rows of FarPlacedKeys in scratch memory, and sorted rows to results.
namespace thops::cuda {

// Sorts `rows` whole slices from `first_slice` on. `items` has room for twice their elements.
template <class Key>
const FarPlacedKey<Key>* sort_slices(Context& context, const KeyedSlices<Key>& input,
                                     int64_t first_slice, int64_t rows, FarPlacedKey<Key>* items);

// Each slice has a sorted row of `room` items, whose first k are its results.
template <class Key>
void write_from_rows(Context& context, const TopKTask<Key>& task, const FarPlacedKey<Key>* sorted,
                     int64_t room);

}  // namespace thops::cuda
