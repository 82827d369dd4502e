#include "cuda/primitives/sort/by_merging.cuh"
#include "cuda/primitives/sort/placed_key.h"
#include "cuda/selection/plane_selector.cuh"
#include "cuda/selection/strategies.h"

namespace thops::cuda {
namespace {

template <class Key>
__device__ __forceinline__ void choose_smallest(const TopKTask<Key>& task, const Seats<Key>& seats,
                                                PlacedKey<Key>* chosen) {
  const PlaneSelector<Key> selector(seats, task.input.codec, task.input.length());
  const auto descent = selector.template descend<true>(task.k - 1);
  const auto choose = [&](const auto& subset, uint32_t first) {
    uint32_t next = first + seats.team.sum_before(subset.count());
    selector.for_each_place(subset, [&](int place) {
      if (next >= task.k) return false;
      chosen[next++] = {task.input.codec.encode(seats.bits_at(place)),
                        static_cast<uint32_t>(place - seats.lead)};
      return true;
    });
  };
  choose(descent.smaller, 0);
  // Seats are in order of position, so the earliest of the ties are the ones that find room.
  choose(descent.left, task.k - 1 - descent.rank);
}

template <class Key>
__global__ void __launch_bounds__(max_seated_threads(sizeof(Key)))
    topk_in_planes(const __grid_constant__ TopKTask<Key> task,
                   const __grid_constant__ SeatShape shape, Divisor k) {
  using Item = PlacedKey<Key>;
  const SlicePlan& plan = task.input.plan;
  Seats<Key> seats(plan, shape, blockIdx.x);
  seats.load(task.input);
  const int own = seats.team.number;
  Item* chosen = seats.template room<Item>(own);
  choose_smallest(task, seats, chosen);
  const Item* sorted = merge_sort(seats.team, chosen, seats.template overlay<Item>(own), task.k);
  const auto* sorted_of_first = reinterpret_cast<const std::byte*>(sorted) - own * shape.team_bytes;

  // The block writes together, along whichever way the results run.
  __syncthreads();
  const int64_t first_slice = seats.slice - own;
  for (uint32_t result = threadIdx.x; result < task.k << shape.log_teams; result += blockDim.x) {
    uint32_t number = result & (shape.teams() - 1);
    uint32_t rank = result >> shape.log_teams;
    if (plan.output_step == 1) {
      number = result;
      rank = k.split(number);
    }
    if (first_slice + number >= plan.slices) continue;
    const Item item =
        reinterpret_cast<const Item*>(sorted_of_first + number * shape.team_bytes)[rank];
    task.write(plan.locate(first_slice + number), rank, item.key(), item.position());
  }
}

}  // namespace

template <class Key>
void select_by_planes(Context& context, const TopKTask<Key>& task, const SeatShape& shape) {
  launch(context, topk_in_planes<Key>, grid_of(shape, task.input.plan), task, shape,
         Divisor(task.k));
}

#define THOPS_INSTANTIATE(Key) \
  template void select_by_planes(Context&, const TopKTask<Key>&, const SeatShape&);
THOPS_FOR_EACH_KEY_TYPE(THOPS_INSTANTIATE)

}  // namespace thops::cuda
