#include "cuda/primitives/slices/seats.cuh"
#include "cuda/primitives/sort/by_merging.cuh"
#include "cuda/selection/item_rows.h"
#include "cuda/selection/strategies.h"

namespace thops::cuda {
namespace {

template <class Key, class Item>
__device__ __forceinline__ void write_target(const SelectTask<Key>& task, SliceOffsets at,
                                             int64_t number, const Item* sorted) {
  const uint32_t last = task.input.length() - 1;
  const bool has_nans = task.counts_nans() && sorted[last].key() == kMaxKey<Key>;
  const Target target = task.target(number, has_nans ? last + 1 - start_of_run(sorted, last) : 0);
  const auto found_at = [&](uint32_t rank) {
    const Item item = sorted[task.indices ? start_of_run(sorted, rank) : rank];
    return Found<Key>{static_cast<Key>(item.key()), item.position()};
  };
  task.write(at, number, target, found_at(target.rank), found_at(target.next_rank()));
}

template <class Key>
__global__ void __launch_bounds__(max_seated_threads(sizeof(Key)))
    sort_in_seats(const __grid_constant__ SelectTask<Key> task,
                  const __grid_constant__ SeatShape shape) {
  using Item = PlacedKey<Key>;
  Seats<Key> seats(task.input.plan, shape, blockIdx.x);
  seats.load(task.input);
  const Team& team = seats.team;
  Item* items = seats.template room<Item>(team.number);
  const uint32_t length = task.input.length();
  for (uint32_t position = team.rank; position < length; position += team.size)
    items[position] = {task.input.codec.encode(seats.bits_at(seats.lead + position)), position};
  const Item* sorted = merge_sort(team, items, seats.template overlay<Item>(team.number), length);
  for (int64_t number = team.rank; number < task.targets() && seats.is_real; number += team.size)
    write_target(task, seats.at, number, sorted);
}

constexpr int kThreads = 256;

template <class Key>
__global__ void __launch_bounds__(kThreads)
    write_from_sorted(const __grid_constant__ SelectTask<Key> task, int64_t first_slice,
                      int64_t rows, const FarPlacedKey<Key>* sorted) {
  const int64_t result = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  const int64_t number = quotient(result, rows);
  const int64_t row = result - number * rows;
  if (number >= task.targets()) return;
  write_target(task, task.input.plan.locate(first_slice + row), number,
               sorted + row * task.input.plan.length);
}

}  // namespace

template <class Key>
void select_by_sorting(Context& context, const SelectTask<Key>& task) {
  const SlicePlan& plan = task.input.plan;
  const SeatShape shape = shape_of_seats(context, task.input, plan.length, plan.length);
  if (shape.team_bytes != 0 && task.input.is_in_one_piece())
    return launch(context, sort_in_seats<Key>, grid_of(shape, plan), task, shape);

  // Slices are sorted a batch at a time, which bounds the scratch memory.
  constexpr int64_t kBatchElements = 1 << 22;
  const int64_t batch = lesser(ceil_div(kBatchElements, plan.length), plan.slices);
  auto* items = context.scratch<FarPlacedKey<Key>>(2 * batch * plan.length);
  for (int64_t first = 0; first < plan.slices; first += batch) {
    const int64_t rows = lesser(batch, plan.slices - first);
    const auto* sorted = sort_slices(context, task.input, first, rows, items);
    launch(context, write_from_sorted<Key>, {ceil_div(rows * task.targets(), kThreads), kThreads},
           task, first, rows, sorted);
  }
}

#define THOPS_INSTANTIATE(Key) template void select_by_sorting(Context&, const SelectTask<Key>&);
THOPS_FOR_EACH_KEY_TYPE(THOPS_INSTANTIATE)

}  // namespace thops::cuda
