#pragma once

#include "core/mode/problem.h"
#include "cuda/primitives/slices/seats.h"

namespace thops::cuda {

// One thread compares all pairs in four short, interleaved slices of bytes.
bool fits_mode_by_votes(const KeyedSlices<int8_t>& input);
void mode_by_votes(Context& context, const ModeTask<int8_t>& task);

// The next two are for small labels, and give up on other data. They return a flag on the device
// that is then raised, or null if they cannot fail.

// A team of threads counts the labels of one slice as bit planes.
inline constexpr int64_t kMaxLengthForLabelPlanes = UINT16_MAX;
template <class Key>
const uint32_t* mode_by_labels(Context& context, const ModeTask<Key>& task, const SeatShape& shape);

// Many blocks keep a counter for each label of a long slice, which they read in place.
template <class Key>
const uint32_t* mode_by_histogram(Context& context, const ModeTask<Key>& task);

// The rest take any data. They run if `flag` is null or raised.

// One thread sorts one slice in registers.
template <class Key>
void mode_by_thread(Context& context, const ModeTask<Key>& task, const uint32_t* flag);

// Threads of one warp sort one slice in their registers.
SeatShape shape_of_sorting_warps(const Context& context, const KeyedSlices<int32_t>& input);
void mode_by_warp(Context& context, const ModeTask<int32_t>& task, const SeatShape& shape,
                  const uint32_t* flag);

// A team of threads counts one slice in a hash table in shared memory.
template <class Key>
SeatShape shape_of_tables(const Context& context, const KeyedSlices<Key>& input);
template <class Key>
void mode_by_table(Context& context, const ModeTask<Key>& task, const SeatShape& shape,
                   const uint32_t* flag);

// Blocks keep one counter per possible key of a row.
void mode_by_counting(Context& context, const ModeTask<int16_t>& task, const uint32_t* flag);

// Many blocks split a row into buckets by hash; one block counts each bucket.
template <class Key>
void mode_by_partition(Context& context, const ModeTask<Key>& task, const uint32_t* flag);

// The last step of those two: picks the best of each row's `per_row` candidates, finds where it
// first occurs and writes the result.
template <class Key>
void finish_mode(Context& context, const ModeTask<Key>& task, const Tally<Key>* candidates,
                 int64_t per_row, const uint32_t* flag);

}  // namespace thops::cuda
