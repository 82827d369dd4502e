#pragma once

#include <optional>

#include "core/primitives/select.h"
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

// One read finds the best element of each group of a row's, and a block selects from the k best
// groups.
struct Groups {
  int log_packs;
  Divisor per_row;
  int64_t candidates;  // the most that a block selects from
  int threads;
  int log_team;
  int room;  // for items
  int64_t shared_bytes;
};
template <class Key>
std::optional<Groups> shape_of_groups(const Context& context, const TopKTask<Key>& task);
template <class Key>
void select_by_groups(Context& context, const TopKTask<Key>& task, const Groups& groups);

// For a large k of long rows: what is selected goes through a radix sort.
template <class Key>
void select_by_radix(Context& context, const TopKTask<Key>& task);

// Blocks count the bytes of a long slice in one read, which serves any number of targets.
void select_by_counting(Context& context, const SelectTask<int8_t>& task);

// Two reads of long rows serve any number of targets. Not for bytes.
template <class Key>
void select_by_buckets(Context& context, const SelectTask<Key>& task);

// One sort serves any number of targets.
template <class Key>
void select_by_sorting(Context& context, const SelectTask<Key>& task);

}  // namespace thops::cuda
