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
// Up to this, a sorting network is as fast as counting labels.
constexpr int64_t kMaxLengthToSortLabels = 16;
// Up to this, sorting 4-byte keys in a warp beats a hash table, unless it sorts much padding.
constexpr int64_t kMaxPlacesToSort = 256;
// Trying labels first takes two more launches, which smaller inputs would notice.
// Narrow keys gain more from it.
template <class Key>
constexpr int64_t kMinElementsToTryLabels = sizeof(Key) <= 2 ? 1 << 20 : 10 << 20;

// The strategies that take any data. Unless `flag` is null, they follow an attempt with labels.
template <class Key>
void route_any_data(Context& context, const ModeTask<Key>& task, const uint32_t* flag) {
  const int64_t length = task.input.plan.length;
  const SeatShape tables = shape_of_tables(context, task.input);
  SeatShape warps{};
  if constexpr (sizeof(Key) == 4) warps = shape_of_sorting_warps(context, task.input);
  const int64_t places = int64_t{warps.team_size.value()} << warps.log_seat_length;
  route({
      Strategy{.name = "cuda/mode/thread",
               .fits = length <= kMaxThreadSliceLength,
               .pays = true,
               .run = [&] { mode_by_thread(context, task, flag); }},
      Strategy{.name = "cuda/mode/warp",
               .fits = warps.team_bytes != 0,
               .pays = places <= kMaxPlacesToSort && 7 * places <= 8 * length,
               .run =
                   [&] {
                     if constexpr (sizeof(Key) == 4) mode_by_warp(context, task, warps, flag);
                   }},
      Strategy{.name = "cuda/mode/table",
               .fits = tables.team_bytes != 0,
               .pays = true,
               .run = [&] { mode_by_table(context, task, tables, flag); }},
      Strategy{.name = "cuda/mode/counting",
               .fits = sizeof(Key) == 2 && length >= kMinLengthForManyBlocks,
               .pays = true,
               .run =
                   [&] {
                     if constexpr (sizeof(Key) == 2)
                       mode_by_counting(context, in_rows(context, task, flag), flag);
                   }},
      Strategy{.name = "cuda/mode/partition",
               .fits = sizeof(Key) > 2 && length >= kMinLengthForManyBlocks,
               .pays = true,
               .run =
                   [&] {
                     if constexpr (sizeof(Key) > 2)
                       mode_by_partition(context, in_rows(context, task, flag), flag);
                   }},
  });
}

template <class Key>
void route_mode(Context& context, const ModeTask<Key>& task) {
  constexpr bool kIsByte = sizeof(Key) == 1;
  const SlicePlan& plan = task.input.plan;
  const SeatShape seats = shape_of_seats(context, task.input, plan.length);
  const bool has_table = shape_of_tables(context, task.input).team_bytes != 0;
  const bool tries_labels =
      plan.length > kMaxLengthToSortLabels &&
      (plan.slices * plan.length >= kMinElementsToTryLabels<Key> || !has_table);
  const bool repays_counters =
      plan.interleaved()
          ? plan.length * lesser<int64_t>(plan.batch[0].size, 8) >= (kIsByte ? 40'000 : 24'000)
          : plan.length * sizeof(Key) >= (kIsByte ? 24 << 10 : 48 << 10);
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
      Strategy{.name = "cuda/mode/labels",
               .fits = seats.team_bytes != 0 && plan.length <= kMaxLengthForLabelPlanes &&
                       (has_table || !kIsByte),
               .pays = tries_labels && (plan.length <= 4096 || !repays_counters),
               .run = [&] { or_else(mode_by_labels(context, task, seats)); }},
      Strategy{.name = "cuda/mode/histogram",
               .fits = plan.length >= kMinLengthForManyBlocks,
               .pays = tries_labels,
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
