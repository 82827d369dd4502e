#pragma once

#include "core/selection/select.h"
#include "core/selection/topk.h"
#include "cuda/runtime/context.h"

// Each strategy serves selection by rank and top-k.
namespace thops::cuda {

// One thread has one slice in its registers.
template <class Key>
void select_by_thread(Context& context, const SelectTask<Key>& task);
template <class Key>
void select_by_thread(Context& context, const TopKTask<Key>& task);

// A team of threads narrows down one slice in shared memory. Returns false, having done nothing, if
// a slice does not fit there.
template <class Key>
bool select_by_team(Context& context, const SelectTask<Key>& task);
template <class Key>
bool select_by_team(Context& context, const TopKTask<Key>& task);

// Many blocks make passes over a row, each of which settles one digit of the key.
template <class Key>
void select_by_passes(Context& context, const SelectTask<Key>& task);
template <class Key>
void select_by_passes(Context& context, const TopKTask<Key>& task);

}  // namespace thops::cuda
