#include "cuda/mode/strategies.h"
#include "cuda/primitives/slices/rows.cuh"
#include "cuda/primitives/slices/thread_slice.cuh"
#include "cuda/runtime/kernels.h"

namespace thops::cuda {
namespace {

// From here on, 65,536 counters of 4 bytes are at most half the size of the slice.
constexpr int64_t kMinLengthToCount16BitKeys = 1 << 18;

// Past this, a team's 256 counters cost less than a sort.
constexpr int64_t kMaxLengthToSortBytes = 128;

template <class Key>
void route(Context& context, ModeTask<Key> task) {
  const int64_t length = task.input.plan.length;
  if (length <= kMaxThreadSliceLength) return mode_by_thread(context, task);
  if (length <= (sizeof(Key) == 1 ? kMaxLengthToSortBytes : kMaxWarpSliceLength)) {
    return mode_by_warp(context, task);
  }
  if (fits_mode_by_team<Key>(context, task.input.plan)) return mode_by_team(context, task);

  task.input = as_rows(context, task.input);
  if constexpr (sizeof(Key) <= 2) {
    if (sizeof(Key) == 1 || length >= kMinLengthToCount16BitKeys) {
      return mode_by_counting(context, task);
    }
  }
  if constexpr (sizeof(Key) > 1) mode_by_partition(context, task);
}

}  // namespace

void mode(Context& context, const ModeProblem& problem) {
  with_key_type(problem.input.dtype,
                [&]<class Key>(Key) { route(context, ModeTask<Key>(problem)); });
}

}  // namespace thops::cuda
