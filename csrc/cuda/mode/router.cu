#include "core/tuning/routing.h"
#include "cuda/mode/strategies.h"
#include "cuda/primitives/slices/rows.cuh"
#include "cuda/primitives/slices/seats.cuh"
#include "cuda/primitives/slices/thread_slice.cuh"
#include "cuda/runtime/kernels.h"

namespace thops::cuda {
namespace {

// Shorter slices would have more counters than elements, or a block with less than a warp.
constexpr int64_t kMinLengthForManyBlocks = 512;
// Trying labels first takes two more launches, which smaller inputs would notice.
constexpr int64_t kMinElementsToTryLabels = 1 << 20;

// The strategies that take any data. Unless `flag` is null, they follow an attempt with labels.
template <class Key>
void route_any_data(Context& context, const ModeTask<Key>& task, const uint32_t* flag) {
  const int64_t length = task.input.plan.length;
  const SeatShape tables = shape_of_tables(context, task.input);
  const auto in_rows = [&] {
    ModeTask<Key> moved = task;
    moved.input = as_rows(context, task.input, flag);
    return moved;
  };
  route({
      Strategy{.name = "cuda/mode/table",
               .fits = tables.team_bytes != 0,
               .pays = true,
               .run = [&] { mode_by_table(context, task, tables, flag); }},
      Strategy{.name = "cuda/mode/counting",
               .fits = sizeof(Key) == 2 && length >= kMinLengthForManyBlocks,
               .pays = true,
               .run = [&] { if constexpr (sizeof(Key) == 2) mode_by_counting(context, in_rows(), flag); }},
      Strategy{.name = "cuda/mode/partition",
               .fits = sizeof(Key) > 2 && length >= kMinLengthForManyBlocks,
               .pays = true,
               .run = [&] { if constexpr (sizeof(Key) > 2) mode_by_partition(context, in_rows(), flag); }},
  });
}

template <class Key>
void route_mode(Context& context, const ModeTask<Key>& task) {
  constexpr bool kIsByte = sizeof(Key) == 1;
  const SlicePlan& plan = task.input.plan;
  const SeatShape seats = shape_of_seats(context, task.input, plan.length, 0);
  const bool has_table = shape_of_tables(context, task.input).team_bytes != 0;
  const bool tries_labels = plan.slices * plan.length >= kMinElementsToTryLabels || !has_table;
  // A table counts any bytes as fast.
  const bool is_table_enough = kIsByte && has_table && plan.length >= 2048;
  const bool is_seated_well = seats.team_bytes != 0 && reads_whole_sectors(seats, plan, sizeof(Key));
  const auto or_else = [&](const uint32_t* flag) {
    if (flag != nullptr) route_any_data(context, task, flag);
  };
  const auto by_votes = [&] {
    if constexpr (kIsByte) {
      if (!fits_mode_by_votes(task.input)) return false;
      mode_by_votes(context, task);
    }
    return kIsByte;
  };
  const char* taken = route({
      Strategy{.name = "cuda/mode/votes", .fits = kIsByte, .pays = true, .run = by_votes},
      Strategy{.name = "cuda/mode/thread",
               .fits = plan.length <= kMaxThreadSliceLength,
               .pays = plan.length <= 16 || sizeof(Key) > 2 || !tries_labels,
               .run = [&] { mode_by_thread(context, task); }},
      Strategy{.name = "cuda/mode/labels",
               .fits = seats.team_bytes != 0 && plan.length <= kMaxLengthForLabelPlanes && (has_table || !kIsByte),
               .pays = tries_labels && is_seated_well && !is_table_enough,
               .run = [&] { or_else(mode_by_labels(context, task, seats)); }},
      Strategy{.name = "cuda/mode/histogram",
               .fits = plan.length >= kMinLengthForManyBlocks,
               .pays = tries_labels && !(is_table_enough && is_seated_well),
               .run = [&] { or_else(mode_by_histogram(context, task)); }},
  });
  if (taken == nullptr) route_any_data(context, task, nullptr);
}

}  // namespace

void mode(Context& context, const ModeProblem& problem) {
  with_key_type(problem.input.dtype,
                [&]<class Key>(Key) { route_mode(context, ModeTask<Key>(problem)); });
}

}  // namespace thops::cuda
