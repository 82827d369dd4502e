#include "cuda/primitives/lookback.cuh"
#include "cuda/primitives/team.cuh"
#include "cuda/runtime/kernels.h"
#include "cuda/runtime/launch.cuh"
#include "cuda/sorting/strategies.h"

namespace thops::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kOwn = 16;

template <class Key>
struct Runs {
  UniqueProblem problem;
  KeyCodec<Key> codec;
  const Key* sorted;
  const int64_t* order;
  uint32_t* starts;  // of each run that has room, and of one more
  const uint32_t* only_if;

  __device__ bool is_wanted() const { return only_if == nullptr || *only_if != 0; }
};

template <class Key>
__global__ void __launch_bounds__(kThreads)
    label_runs(const __grid_constant__ Runs<Key> runs, uint32_t* tickets, uint64_t* tile_counts) {
  if (!runs.is_wanted()) return;
  const UniqueProblem& problem = runs.problem;
  const uint32_t tile = take_ticket(tickets);
  const int lane = threadIdx.x % kWarpSize;
  const int64_t first = (int64_t{tile} * kThreads + threadIdx.x - lane) * kOwn + lane;
  const auto key_at = [&](int64_t i) {
    return runs.codec.encode(runs.sorted[lesser(greater<int64_t>(i, 0), problem.length - 1)]);
  };
  uint32_t own_heads = 0;
#pragma unroll
  for (int i = 0; i < kOwn; ++i) {
    const int64_t at = first + i * kWarpSize;
    own_heads |= uint32_t{key_at(at) != key_at(at - 1) || at == 0} << i;
  }
  const Team block(ceil_log2(kThreads));
  const uint32_t before = block.sum_before(__popc(own_heads));
  __shared__ uint32_t before_tile;
  if (threadIdx.x == kThreads - 1)
    before_tile = Lookback(tile_counts + tile, 1, 0, before + __popc(own_heads)).sum_before(tile);
  __syncthreads();

  uint32_t earlier = before_tile + __shfl_sync(kAllLanes, before, 0);
#pragma unroll 4
  for (int i = 0; i < kOwn; ++i) {
    const int64_t at = first + i * kWarpSize;
    const bool is_head = (own_heads >> i & 1) != 0;
    const uint32_t heads = __ballot_sync(kAllLanes, is_head);
    const uint32_t rank = earlier + __popc(heads << (kWarpSize - 1 - lane)) - 1;
    earlier += __popc(heads);
    if (at >= problem.length) continue;
    const int64_t position = __ldg(runs.order + at);
    if (problem.inverse != nullptr) problem.inverse[position] = rank;
    if (is_head && rank <= problem.capacity) runs.starts[rank] = static_cast<uint32_t>(at);
    if (is_head && rank < problem.capacity) {
      static_cast<Key*>(problem.values)[rank] = __ldg(runs.sorted + at);
      problem.firsts[rank] = position;
    }
    if (at + 1 < problem.length) continue;
    *problem.found = int64_t{rank} + 1;
    if (rank < problem.capacity) runs.starts[rank + 1] = static_cast<uint32_t>(problem.length);
  }
}

template <class Key>
__global__ void __launch_bounds__(kThreads) count_runs(const __grid_constant__ Runs<Key> runs) {
  if (!runs.is_wanted()) return;
  const int64_t count = lesser(*runs.problem.found, runs.problem.capacity);
  for (int64_t rank = blockIdx.x * kThreads + threadIdx.x; rank < count;
       rank += gridDim.x * kThreads)
    runs.problem.counts[rank] = runs.starts[rank + 1] - runs.starts[rank];
}

}  // namespace

void unique_by_sorting(Context& context, const UniqueProblem& problem, const uint32_t* only_if) {
  with_key_type(problem.dtype, [&](auto key) {
    using Key = decltype(key);
    Key* sorted = context.scratch<Key>(problem.length);
    auto* order = context.scratch<int64_t>(problem.length);
    const SortProblem sorting = problem.sort_into(sorted, order);
    only_if == nullptr ? sort(context, sorting) : sort_by_passes(context, sorting, only_if);

    const int64_t kept = lesser(problem.capacity, problem.length);
    const Runs<Key> runs{problem, KeyCodec<Key>(problem.dtype),        sorted,
                         order,   context.scratch<uint32_t>(kept + 1), only_if};
    const int64_t tiles = ceil_div(problem.length, kThreads * kOwn);
    auto* zeros = zeroed_scratch<uint64_t>(context, 1 + tiles);
    launch(context, label_runs<Key>, {tiles, kThreads}, runs, reinterpret_cast<uint32_t*>(zeros),
           zeros + 1);
    if (kept == 0) return;
    launch(context, count_runs<Key>,
           {ceil_div(lesser(kept, resident_threads(context)), kThreads), kThreads}, runs);
  });
}

}  // namespace thops::cuda
