#include "core/base/float_types.h"
#include "core/selection/addition.h"
#include "cuda/primitives/sort/on_device.h"
#include "cuda/runtime/kernels.h"
#include "cuda/runtime/launch.cuh"

namespace thops::cuda {
namespace {

constexpr int kThreads = 128;

// A few entries have a thread for each slice.
template <class Float>
__global__ void __launch_bounds__(kThreads)
    add_by_thread(const __grid_constant__ AdditionProblem problem) {
  const int64_t slice = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (slice >= problem.slices) return;
  Float* totals = static_cast<Float*>(problem.totals) + problem.start_of(slice);
  for (int64_t item = slice; item < problem.entries * problem.slices; item += problem.slices) {
    Float& total = totals[__ldg(problem.positions + item) * problem.inner];
    total = rounded_sum(total, static_cast<const Float*>(problem.amounts)[item]);
  }
}

// A warp takes 32 entries of a slice at a time. The first lane that has a position adds for all
// that do. The warps that share a slice each keep to some of its positions.
template <class Float>
__global__ void __launch_bounds__(kThreads)
    add_by_warp(const __grid_constant__ AdditionProblem problem, int log_warps) {
  __shared__ Float held[kThreads];
  const int lane = threadIdx.x % kWarpSize;
  const int64_t warp = (int64_t{blockIdx.x} * kThreads + threadIdx.x) / kWarpSize;
  const int64_t slice = warp >> log_warps;
  if (slice >= problem.slices) return;
  Float* totals = static_cast<Float*>(problem.totals) + problem.start_of(slice);
  const auto position_of = [&](int64_t entry) {
    return entry < problem.entries ? __ldg(problem.positions + entry * problem.slices + slice) : -1;
  };
  int64_t next = position_of(lane);
  for (int64_t entry = lane; entry - lane < problem.entries; entry += kWarpSize) {
    const int64_t position = next;
    next = position_of(entry + kWarpSize);
    const bool is_own = position >= 0 && ((position ^ warp) & ((1 << log_warps) - 1)) == 0;
    if (is_own)
      held[threadIdx.x] =
          static_cast<const Float*>(problem.amounts)[entry * problem.slices + slice];
    uint32_t sharers = __match_any_sync(kAllLanes, position);
    __syncwarp();
    if (is_own && __ffs(sharers) - 1 == lane) {
      Float total = totals[position * problem.inner];
      for (; sharers != 0; sharers &= sharers - 1)
        total = rounded_sum(total, held[threadIdx.x - lane + __ffs(sharers) - 1]);
      totals[position * problem.inner] = total;
    }
    __syncwarp();
  }
}

// A position as its key, with the number of its entry.
using Entry = PlacedKey<int32_t>;

__global__ void __launch_bounds__(kThreads)
    list_entries(const __grid_constant__ AdditionProblem problem, Entry* entries) {
  const int64_t item = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  const int64_t slice = quotient(item, problem.entries);
  const int64_t entry = item - slice * problem.entries;
  if (slice >= problem.slices) return;
  entries[item] = {static_cast<int32_t>(problem.positions[entry * problem.slices + slice]),
                   static_cast<uint32_t>(entry)};
}

// The thread of the last entry for a position adds them all.
template <class Float>
__global__ void __launch_bounds__(kThreads)
    add_sorted(const __grid_constant__ AdditionProblem problem, const Entry* sorted) {
  const int64_t item = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  const int64_t slice = quotient(item, problem.entries);
  const auto last = static_cast<uint32_t>(item - slice * problem.entries);
  if (slice >= problem.slices) return;
  sorted += slice * problem.entries;
  const int32_t key = sorted[last].key();
  if (last + 1 < problem.entries && sorted[last + 1].key() == key) return;
  const Float* amounts = static_cast<const Float*>(problem.amounts) + slice;
  Float* target = static_cast<Float*>(problem.totals) + problem.start_of(slice) +
                  static_cast<uint32_t>(key) * problem.inner;
  Float total = *target;
#pragma unroll 8
  for (uint32_t i = start_of_run(sorted, last); i <= last; ++i)
    total = rounded_sum(total, amounts[sorted[i].position() * problem.slices]);
  *target = total;
}

template <class Float>
void add_by_sorting(Context& context, const AdditionProblem& problem) {
  const int64_t count = problem.slices * problem.entries;
  Entry* entries = context.scratch<Entry>(2 * count);
  const Grid grid{ceil_div(count, kThreads), kThreads};
  launch(context, list_entries, grid, problem, entries);
  launch(context, add_sorted<Float>, grid, problem,
         sort_by_merging(context, entries, entries + count, problem.slices, problem.entries));
}

}  // namespace

void add_in_order(Context& context, const AdditionProblem& problem) {
  with_float_types(problem.dtype, [&]<class Float>(Float, auto) {
    const int64_t threads = resident_threads(context);
    if (problem.entries <= 8 || problem.slices >= threads / 8)
      return launch(context, add_by_thread<Float>, {ceil_div(problem.slices, kThreads), kThreads},
                    problem);
    // Every warp would walk through all the entries of its slice.
    if (problem.entries > 2048 && problem.entries <= INT32_MAX)
      return add_by_sorting<Float>(context, problem);
    const int log_warps = lesser(ceil_log2(threads / (4 * kWarpSize * problem.slices)), 8);
    launch(context, add_by_warp<Float>,
           {ceil_div(problem.slices * kWarpSize << log_warps, kThreads), kThreads}, problem,
           log_warps);
  });
}

}  // namespace thops::cuda
