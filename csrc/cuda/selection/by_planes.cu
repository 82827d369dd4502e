#include "cuda/selection/plane_selector.cuh"
#include "cuda/selection/strategies.h"

namespace thops::cuda {
namespace {

template <class Key>
__global__ void __launch_bounds__(max_seated_threads(sizeof(Key)))
    select_in_planes(const __grid_constant__ SelectTask<Key> task,
                     const __grid_constant__ SeatShape shape) {
  Seats<Key> seats(task.input.plan, shape, blockIdx.x);
  seats.load(task.input);
  const PlaneSelector<Key> selector(seats, task.input.codec, task.input.length());
  const uint32_t nans = task.counts_nans() ? selector.count_nans() : 0;

#pragma unroll 1
  for (int64_t number = 0; number < task.targets(); ++number) {
    const Target wanted = task.target(number, nans);
    const uint32_t next_rank = wanted.next_rank();
    int places[2];
#pragma unroll 1
    for (uint32_t rank = wanted.rank, side = 0; side < 2; rank = next_rank, ++side) {
      const auto descent = selector.template descend<false>(rank);
      places[1] = selector.first_place_in(descent.left);
      if (side == 0) places[0] = places[1];
      if (!seats.team.any_neighbour(descent.rank + (next_rank - rank) == descent.count)) break;
    }
    if (seats.team.rank != 0 || !seats.is_real) continue;
    const auto found_at = [&](int place) {
      return Found<Key>{task.input.codec.encode(seats.bits_at(place)),
                        static_cast<uint32_t>(place - seats.lead)};
    };
    // The target is made again, as the planes leave no registers to keep it in.
    task.write(seats.at, number, task.target(number, nans), found_at(places[0]),
               found_at(places[1]));
  }
}

}  // namespace

template <class Key>
void select_by_planes(Context& context, const SelectTask<Key>& task, const SeatShape& shape) {
  launch(context, select_in_planes<Key>, grid_of(shape, task.input.plan), task, shape);
}

#define THOPS_INSTANTIATE(Key) \
  template void select_by_planes(Context&, const SelectTask<Key>&, const SeatShape&);
THOPS_FOR_EACH_KEY_TYPE(THOPS_INSTANTIATE)

}  // namespace thops::cuda
