#pragma once

#include "core/selection/select.h"
#include "core/selection/topk.h"
#include "cuda/primitives/slices/seats.h"

namespace thops::cuda {

// One thread has one slice in its registers.
template <class Key>
void select_by_thread(Context& context, const SelectTask<Key>& task);
template <class Key>
void select_by_thread(Context& context, const TopKTask<Key>& task);

// A team of threads has one slice in its registers, as bit planes. For topk, the shape has room for
// k PlacedKeys.
template <class Key>
void select_by_planes(Context& context, const SelectTask<Key>& task, const SeatShape& shape);
template <class Key>
void select_by_planes(Context& context, const TopKTask<Key>& task, const SeatShape& shape);

// Blocks read a long slice once, and keep what lies near the rank. search.h has the steps.
template <class Key>
void select_by_bracket(Context& context, const SelectTask<Key>& task);
template <class Key>
void select_by_bracket(Context& context, const TopKTask<Key>& task);

// Blocks count the bytes of a long slice in one read, which serves any number of targets.
void select_by_counting(Context& context, const SelectTask<int8_t>& task);

// Two reads of long rows serve any number of targets. Not for bytes.
template <class Key>
void select_by_buckets(Context& context, const SelectTask<Key>& task);

// One sort serves any number of targets.
template <class Key>
void select_by_sorting(Context& context, const SelectTask<Key>& task);

}  // namespace thops::cuda
