#include "cuda/primitives/sort/by_merging.cuh"
#include "cuda/primitives/sort/on_device.h"
#include "cuda/runtime/launch.cuh"
#include "cuda/selection/bisection.cuh"
#include "cuda/selection/item_rows.h"
#include "cuda/selection/search.h"
#include "cuda/selection/strategies.h"

namespace thops::cuda {
namespace {

constexpr int kThreads = 128;

template <class Key>
__global__ void __launch_bounds__(kThreads)
    pick_survivors(const __grid_constant__ SelectTask<Key> task,
                   const __grid_constant__ Searches<Key> searches) {
  const Team warp(kWarpSize, threadIdx.x / kWarpSize);
  const SlicePlan& plan = task.input.plan;
  const int64_t id = int64_t{blockIdx.x} * (kThreads / kWarpSize) + warp.number;
  const int64_t number = quotient(id, plan.slices);
  if (number >= searches.targets) return;
  const Search<Key>& search = searches.all[id];
  const auto found_at = [&](uint32_t rank, uint32_t& end) {
    const int which = rank >= search.findings[0].through;
    const Finding<Key>& finding = search.findings[which];
    end = finding.through;
    const Found<Key> only{static_cast<Key>(finding.key), finding.first_position};
    if (finding.gathered == 0) return Neighbours<Key>{only, only};
    const FarPlacedKey<Key>* survivors = searches.survivors_of(id, which);
    return find_by_bisection<Key>(
        warp, finding.gathered, rank - finding.before,
        [&](int64_t i) { return survivors[i].key(); },
        [&](int64_t i) { return survivors[i].position(); });
  };
  const Target target = task.target(number, search.nans);
  const auto [found, next] = find_both<Key>(target, found_at);
  if (warp.rank == 0)
    task.write(plan.locate(id - number * plan.slices), number, target, found, next);
}

// Writes the results, or leaves them sorted in place of the survivors.
template <class Key>
__global__ void __launch_bounds__(kMaxBlockThreads)
    sort_survivors(const __grid_constant__ TopKTask<Key> task,
                   const __grid_constant__ Searches<Key> searches, bool writes_results) {
  FarPlacedKey<Key>* survivors = searches.survivors_of(blockIdx.x, 0);
  const uint32_t count = searches.all[blockIdx.x].findings[0].gathered;
  auto* items = SharedArena().take<FarPlacedKey<Key>>(0);
#pragma unroll 3
  for (uint32_t i = threadIdx.x; i < count; i += blockDim.x) items[i] = survivors[i];
  const auto* sorted = sort_in_block(items, items + searches.room, count);
  const SliceOffsets at = task.input.plan.locate(blockIdx.x);
  for (uint32_t rank = threadIdx.x; rank < task.k; rank += blockDim.x) {
    if (writes_results) {
      task.write(at, rank, static_cast<Key>(sorted[rank].key()), sorted[rank].position());
    } else {
      survivors[rank] = sorted[rank];
    }
  }
}

}  // namespace

template <class Key>
void select_by_bracket(Context& context, const SelectTask<Key>& task) {
  const SlicePlan& plan = task.input.plan;
  const auto searches =
      Searches<Key>::allocate(context, plan.slices, task.targets(), false, kSpareSurvivors);
  narrow_down(context, task, searches);
  launch(context, pick_survivors<Key>,
         {ceil_div(plan.slices * task.targets(), kThreads / kWarpSize), kThreads}, task, searches);
}

template <class Key>
void select_by_bracket(Context& context, const TopKTask<Key>& task) {
  using Item = FarPlacedKey<Key>;
  const SlicePlan& plan = task.input.plan;
  const int64_t room = lesser(int64_t{task.k} + task.k / 16 + kSpareSurvivors, plan.length);
  const auto searches = Searches<Key>::allocate(context, plan.slices, 1, true, room);
  const SelectTask<Key> last_result = search_for_last(task);

  // Past this, a multiprocessor would sort for longer than it takes to launch more kernels.
  constexpr int64_t kMostInOneBlock = 4608;
  const int64_t shared_bytes = shared_bytes_for<Item>(2 * room);
  if (room <= kMostInOneBlock && shared_bytes <= dynamic_shared_limit(context)) {
    narrow_down(context, last_result, searches);
    // A few slices have a thread for each survivor, as only their latency counts.
    const int64_t busy =
        plan.slices <= 4 * context.device.multiprocessors ? lesser<int64_t>(room, 512) : 0;
    const auto threads =
        static_cast<int>(round_up(greater(ceil_div(room, kMergeShare), busy), kWarpSize));
    // Results that lie apart would each take a sector.
    const bool writes_results = plan.output_step == 1 || plan.slices * task.k < 1 << 17;
    launch(context, sort_survivors<Key>, {plan.slices, threads, shared_bytes}, task, searches,
           writes_results);
    if (!writes_results) write_from_rows(context, task, searches.survivors, room);
    return;
  }
  const int64_t count = plan.slices * room;
  // Slots that stay empty sort last.
  check(cudaMemsetAsync(searches.survivors, 0xff, count * sizeof(Item), context.stream));
  narrow_down(context, last_result, searches);
  const Item* sorted =
      sort_by_merging(context, searches.survivors, context.scratch<Item>(count), plan.slices, room);
  write_from_rows(context, task, sorted, room);
}

#define THOPS_INSTANTIATE(Key)                                       \
  template void select_by_bracket(Context&, const SelectTask<Key>&); \
  template void select_by_bracket(Context&, const TopKTask<Key>&);
THOPS_FOR_EACH_KEY_TYPE(THOPS_INSTANTIATE)

}  // namespace thops::cuda
