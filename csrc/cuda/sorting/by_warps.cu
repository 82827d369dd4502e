// Short rows. A team of up to a warp sorts each in its registers, and the block then writes them
// all as one piece of memory.
#include "core/strides/index_map.h"
#include "cuda/primitives/sort/in_warp.cuh"
#include "cuda/primitives/sort/placed_key.h"
#include "cuda/runtime/launch.cuh"
#include "cuda/sorting/strategies.h"

namespace thops::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int kItems = kThreads * kKeysPerLane;

// The gaps put the items of neighbouring threads in different banks.
THOPS_INLINE constexpr uint32_t spread(uint32_t place) {
  return place + place / 16;
}

template <class Key>
__global__ void __launch_bounds__(kThreads)
    sort_short_rows(const __grid_constant__ SortTask<Key> task, Divisor length, int log_team) {
  using Item = PlacedKey<Key>;
  __builtin_assume(log_team <= 5);
  __shared__ Item staged[spread(kItems)];
  const Team team(log_team);
  const int64_t first_row = int64_t{blockIdx.x} * (kThreads >> log_team);
  const auto rows =
      static_cast<uint32_t>(lesser<int64_t>(task.rows - first_row, kThreads >> log_team));
  const int64_t start = first_row * length.value();
  const uint32_t own_row = lesser<uint32_t>(team.number, rows - 1) * length.value();

  Key bits[kKeysPerLane];
#pragma unroll
  for (int i = 0; i < kKeysPerLane; ++i)
    bits[i] = task.data[start + own_row +
                        lesser<uint32_t>(team.rank + i * team.size, length.value() - 1)];
  Item items[kKeysPerLane];
#pragma unroll
  for (int i = 0; i < kKeysPerLane; ++i) {
    const uint32_t position = team.rank + i * team.size;
    items[i] =
        position < length.value() ? Item(task.codec.encode(bits[i]), position) : Item::last();
  }
  sort_in_warp(team, items);
#pragma unroll
  for (int i = 0; i < kKeysPerLane; ++i) {
    const uint32_t rank = team.rank * kKeysPerLane + i;
    if (rank < length.value()) staged[spread(team.number * length.value() + rank)] = items[i];
  }
  __syncthreads();
#pragma unroll 2
  for (uint32_t place = threadIdx.x; place < rows * length.value(); place += kThreads) {
    const Item item = staged[spread(place)];
    const uint32_t row = length.divide(place) * length.value();
    task.put(start + row, place - row, item.key(), item.position());
  }
}

}  // namespace

void sort_by_warps(Context& context, const SortProblem& problem) {
  with_key_type(problem.input.dtype, [&](auto key) {
    const SortTask<decltype(key)> task(problem);
    const int log_team = ceil_log2(ceil_div(task.length, kKeysPerLane));
    launch(context, sort_short_rows<decltype(key)>,
           {ceil_div(task.rows, kThreads >> log_team), kThreads}, task, Divisor(task.length),
           log_team);
  });
}

}  // namespace thops::cuda
