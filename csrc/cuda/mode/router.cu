#include "core/tuning/gpu_limits.h"
#include "core/tuning/routing.h"
#include "cuda/mode/strategies.h"
#include "cuda/primitives/slices/rows.cuh"
#include "cuda/primitives/slices/thread_slice.cuh"
#include "cuda/runtime/kernels.h"

namespace thops::cuda {
namespace {

// From here on, 65,536 counters of 4 bytes are at most half the size of the slice.
constexpr int64_t kMinLengthToCount16BitKeys = 1 << 18;

template <class Key>
void route_mode(Context& context, const ModeTask<Key>& task) {
  constexpr bool kIsByte = sizeof(Key) == 1;
  const int64_t length = task.input.plan.length;
  const GpuLimits& limits = gpu_limits(context.device.architecture);
  const auto in_rows = [&] {
    ModeTask<Key> moved = task;
    moved.input = as_rows(context, task.input);
    return moved;
  };
  route({
      Strategy{.name = "cuda/mode/thread",
               .fits = length <= kMaxThreadSliceLength,
               .pays = true,
               .run = [&] { mode_by_thread(context, task); }},
      Strategy{.name = "cuda/mode/warp",
               .fits = length <= kMaxWarpSliceLength,
               .pays = !kIsByte || length <= limits.max_length_to_sort_bytes_for_mode,
               .run = [&] { mode_by_warp(context, task); }},
      Strategy{.name = "cuda/mode/team",
               .fits = fits_mode_by_team<Key>(context, task.input.plan),
               .pays = true,
               .run = [&] { mode_by_team(context, task); }},
      Strategy{.name = "cuda/mode/counting",
               .fits = sizeof(Key) <= 2,
               .pays = kIsByte || length >= kMinLengthToCount16BitKeys,
               .run =
                   [&] {
                     if constexpr (sizeof(Key) <= 2) mode_by_counting(context, in_rows());
                   }},
      Strategy{.name = "cuda/mode/partition",
               .fits = !kIsByte &&
                       length > kMaxWarpSliceLength,  // or its blocks would lack a whole warp
               .pays = true,
               .run =
                   [&] {
                     if constexpr (!kIsByte) mode_by_partition(context, in_rows());
                   }},
  });
}

}  // namespace

void mode(Context& context, const ModeProblem& problem) {
  with_key_type(problem.input.dtype,
                [&]<class Key>(Key) { route_mode(context, ModeTask<Key>(problem)); });
}

}  // namespace thops::cuda
