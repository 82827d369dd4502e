#include "core/tuning/routing.h"
#include "cuda/primitives/slices/rows.cuh"
#include "cuda/primitives/slices/seats.cuh"
#include "cuda/primitives/slices/thread_slice.cuh"
#include "cuda/primitives/sort/on_device.h"
#include "cuda/runtime/kernels.h"
#include "cuda/runtime/upload.h"
#include "cuda/selection/search.h"
#include "cuda/selection/strategies.h"

namespace thops::cuda {
namespace {

// Past this, a sorting network costs more than bit planes that are partly empty.
constexpr int64_t kMaxLengthForNetworks = 16;
// Past this, buckets cost less than a sort.
constexpr int64_t kMaxLengthToSortFirst = 8192;
// Past this, most buckets hold a target and would be listed.
constexpr int64_t kMostTargetsInBuckets = 5000;

template <class Key>
void upload_segments(Context& context, KeyedSlices<Key>& input) {
  if (!input.is_in_one_piece())
    input.segments = upload(context, std::span(input.segments, input.segment_count));
}

// Planes lose their lead as a block fills a multiprocessor, so that its loads no longer overlap the
// work of another, and as it holds too few interleaved slices to use whole sectors. A bracket takes
// over later for narrow keys, since its work goes by the element and not by the byte. Slices of up
// to 4,096 are promised to need no scratch memory.
template <class Key>
bool planes_win(const SeatShape& seats, const SlicePlan& plan, bool is_topk) {
  constexpr int kWidth = ceil_log2(sizeof(Key));
  constexpr int64_t kLongestRow[2][4] = {{1 << 16, 1 << 16, 1 << 15, 1 << 14},
                                         {1 << 17, 1 << 16, 14'000, 8192}};
  constexpr int64_t kLongestColumn[2][4] = {{1 << 14, 1 << 14, 6144, 4096},
                                            {1 << 14, 6144, 4096, 4096}};
  return plan.length <= (seats.is_across ? kLongestColumn : kLongestRow)[is_topk][kWidth];
}

// Whether a search for each target costs more than a method that serves them all.
template <class Key>
bool has_many_targets(const SelectTask<Key>& task, bool is_in_planes) {
  if (!is_in_planes) return task.targets() > 6;
  return task.targets() > 2 * ceil_log2(task.input.plan.length) / greater<int>(sizeof(Key) / 2, 1);
}

template <class Key>
void route_select(Context& context, SelectTask<Key> task) {
  upload_segments(context, task.input);
  Quantiles& quantiles = task.quantiles;
  if (quantiles.on_host)
    quantiles.fractions = upload(context, std::span(quantiles.fractions, quantiles.count));
  const SlicePlan& plan = task.input.plan;
  const bool is_in_one_piece = task.input.is_in_one_piece();
  const SeatShape seats = shape_of_seats(context, task.input, plan.length);
  const bool is_seated = is_in_one_piece && seats.team_bytes != 0;
  const bool is_long = plan.length >= kMinBracketedLength;
  const bool prefers_planes = is_seated && planes_win<Key>(seats, plan, false);
  const bool shares_work = has_many_targets(task, prefers_planes);
  route({
      Strategy{.name = "cuda/select/thread",
               .fits = is_in_one_piece && plan.length <= kMaxThreadSliceLength,
               .pays = plan.length <= kMaxLengthForNetworks || task.targets() > 2,
               .run = [&] { select_by_thread(context, task); }},
      Strategy{.name = "cuda/select/planes",
               .fits = is_seated,
               .pays = prefers_planes && !shares_work,
               .run = [&] { select_by_planes(context, task, seats); }},
      Strategy{.name = "cuda/select/counting",
               .fits = sizeof(Key) == 1 && is_long,
               .pays = task.indices == nullptr || !shares_work,
               .run =
                   [&] {
                     if constexpr (sizeof(Key) == 1) select_by_counting(context, task);
                   }},
      Strategy{.name = "cuda/select/bracket",
               .fits = is_long,
               .pays = !shares_work,
               .run = [&] { select_by_bracket(context, task); }},
      Strategy{.name = "cuda/select/buckets",
               .fits = sizeof(Key) > 1 && is_long,
               .pays = task.targets() <= kMostTargetsInBuckets &&
                       plan.length > 128 * task.targets() && plan.length > kMaxLengthToSortFirst,
               .run =
                   [&] {
                     if constexpr (sizeof(Key) > 1)
                       select_by_buckets(context, in_rows(context, task));
                   }},
      Strategy{.name = "cuda/select/sorting",
               .fits = true,
               .pays = true,
               .run = [&] { select_by_sorting(context, task); }},
  });
}

template <class Key>
void route_topk(Context& context, TopKTask<Key> task) {
  upload_segments(context, task.input);
  const SlicePlan& plan = task.input.plan;
  const bool is_in_one_piece = task.input.is_in_one_piece();
  const SeatShape seats = shape_of_seats(context, task.input, plan.length, task.k);
  const bool is_long = plan.length >= kMinBracketedLength;
  const std::optional<Groups> groups = shape_of_groups(context, task);
  route({
      Strategy{.name = "cuda/topk/thread",
               .fits = is_in_one_piece && plan.length <= kMaxThreadSliceLength,
               .pays = plan.length <= kMaxLengthForNetworks || task.k <= 4,
               .run = [&] { select_by_thread(context, task); }},
      Strategy{.name = "cuda/topk/groups",
               .fits = groups.has_value(),
               .pays = groups && plan.length >= 8192 && 8 * groups->candidates <= plan.length,
               .run = [&] { select_by_groups(context, task, *groups); }},
      Strategy{.name = "cuda/topk/planes",
               .fits = is_in_one_piece && seats.team_bytes != 0,
               .pays = planes_win<Key>(seats, plan, true),
               .run = [&] { select_by_planes(context, task, seats); }},
      Strategy{.name = "cuda/topk/radix",
               .fits = is_long,
               .pays = radix_beats_merging(task.k, sizeof(Key)) ||
                       5 * int64_t{task.k} >= 3 * plan.length,
               .run = [&] { select_by_radix(context, in_rows(context, task)); }},
      Strategy{.name = "cuda/topk/bracket",
               .fits = is_long,
               .pays = true,
               .run = [&] { select_by_bracket(context, task); }},
  });
}

}  // namespace

void select(Context& context, const SelectProblem& problem) {
  with_key_type(problem.input.dtype,
                [&]<class Key>(Key) { route_select(context, SelectTask<Key>(problem)); });
}

void topk(Context& context, const TopKProblem& problem) {
  with_key_type(problem.input.dtype,
                [&]<class Key>(Key) { route_topk(context, TopKTask<Key>(problem)); });
}

}  // namespace thops::cuda
