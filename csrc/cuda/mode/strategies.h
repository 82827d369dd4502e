#pragma once

#include "core/mode/problem.h"
#include "cuda/runtime/context.h"

namespace thops::cuda {

// One thread sorts one slice in registers.
template <class Key>
void mode_by_thread(Context& context, const ModeTask<Key>& task);

// Up to a warp of threads sort one slice in their registers.
inline constexpr int kMaxWarpSliceLength = 512;
template <class Key>
void mode_by_warp(Context& context, const ModeTask<Key>& task);

// A team of threads counts one slice in a shared-memory table.
template <class Key>
bool fits_mode_by_team(const Context& context, const SlicePlan& plan);
template <class Key>
void mode_by_team(Context& context, const ModeTask<Key>& task);

// Many blocks keep one counter per possible key. For 1- and 2-byte keys, in rows.
template <class Key>
void mode_by_counting(Context& context, const ModeTask<Key>& task);

// Many blocks split a row into buckets by hash; one block counts each bucket.
template <class Key>
void mode_by_partition(Context& context, const ModeTask<Key>& task);

// The last step of both many-block strategies: picks the best of each row's `per_row` candidates,
// finds where it first occurs and writes the result.
template <class Key>
void finish_mode(Context& context, const ModeTask<Key>& task, const Tally<Key>* candidates,
                 int64_t per_row);

}  // namespace thops::cuda
