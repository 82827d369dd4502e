// The sorted keys are cut into runs, and each element's rank goes back to its position. Memory is
// slow to write at random, so the ranks of a large input are first dealt into *windows* of
// positions, which blocks then put in order in shared memory.
#include "core/base/float_formats.h"
#include "cuda/primitives/lookback.cuh"
#include "cuda/primitives/team.cuh"
#include "cuda/runtime/kernels.h"
#include "cuda/runtime/launch.cuh"
#include "cuda/sorting/deal.cuh"
#include "cuda/sorting/strategies.h"

namespace thops::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kOwn = 16;
constexpr int kMostPlacedAtRandom = 1 << 18;

struct alignas(8) Placed {
  uint32_t position;
  uint32_t rank;
};

template <class Key>
struct Runs {
  UniqueProblem problem;
  KeyCodec<Key> codec;
  const Key* sorted;
  const int64_t* order;
  uint32_t* starts;  // of each run that has room, and of one more
  int windows;       // or 0
  int log_window;
  uint32_t* filled;  // of each window
  Placed* dealt;
};

template <class Key>
__global__ void __launch_bounds__(kThreads, 3)
    label_runs(const __grid_constant__ Runs<Key> runs, uint32_t* tickets, uint64_t* tile_counts) {
  if (!is_wanted(runs.problem.only_if)) return;
  const UniqueProblem& problem = runs.problem;
  const Dealer<Placed, kOwn> dealer(runs.windows);
  const uint32_t tile = take_ticket(tickets);
  const int lane = threadIdx.x % kWarpSize;
  const int64_t first = (int64_t{tile} * kThreads + threadIdx.x - lane) * kOwn + lane;
  const auto key_at = [&](int64_t i) {
    return runs.codec.encode(runs.sorted[lesser(greater<int64_t>(i, 0), problem.length - 1)]);
  };
  uint32_t own_heads = 0;
  Placed placed[kOwn];
#pragma unroll
  for (int i = 0; i < kOwn; ++i) {
    const int64_t at = first + i * kWarpSize;
    own_heads |= uint32_t{key_at(at) != key_at(at - 1) || at == 0} << i;
    placed[i].position = __ldg(runs.order + lesser(at, problem.length - 1));
  }
  const Team block(ceil_log2(kThreads));
  const uint32_t before = block.sum_before(__popc(own_heads));
  __shared__ uint32_t before_tile;
  if (threadIdx.x == kThreads - 1) {
    const Lookback lookback(tile_counts + tile, 1, 0, before + __popc(own_heads));
    lookback.publish();
    before_tile = lookback.sum_before(tile);
  }
  __syncthreads();

  uint32_t earlier = before_tile + __shfl_sync(kAllLanes, before, 0);
#pragma unroll
  for (int i = 0; i < kOwn; ++i) {
    const int64_t at = first + i * kWarpSize;
    const bool is_head = (own_heads >> i & 1) != 0;
    const uint32_t heads = __ballot_sync(kAllLanes, is_head);
    const uint32_t rank = earlier + __popc(heads << (kWarpSize - 1 - lane)) - 1;
    earlier += __popc(heads);
    placed[i].rank = rank;
    if (at >= problem.length) continue;
    const uint32_t position = placed[i].position;
    if (problem.inverse != nullptr && runs.windows == 0) problem.inverse[position] = rank;
    if (is_head && rank <= problem.capacity) runs.starts[rank] = static_cast<uint32_t>(at);
    if (is_head && rank < problem.capacity) {
      static_cast<Key*>(problem.values)[rank] = __ldg(runs.sorted + at);
      problem.firsts[rank] = position;
    }
    if (at + 1 < problem.length) continue;
    *problem.found = int64_t{rank} + 1;
    if (rank < problem.capacity) runs.starts[rank + 1] = static_cast<uint32_t>(problem.length);
  }
  if (runs.windows == 0) return;
  dealer.deal(
      placed,
      static_cast<int>(
          lesser<int64_t>(problem.length - int64_t{tile} * kThreads * kOwn, kThreads * kOwn)),
      [&](int i) { return first + i * kWarpSize < problem.length; },
      [&](Placed item) { return item.position >> runs.log_window; },
      [&](uint32_t window, uint32_t size) {
        return (window << runs.log_window) + atomicAdd(runs.filled + window, size);
      },
      [&](uint32_t place, Placed item) { runs.dealt[place] = item; });
}

// Where a window is more than a block can hold, several read it, and each keeps its own share.
template <class Key>
__global__ void __launch_bounds__(kMaxBlockThreads)
    place_ranks(const __grid_constant__ Runs<Key> runs, int log_share) {
  if (!is_wanted(runs.problem.only_if)) return;
  uint32_t* const ranks = SharedArena().take<uint32_t>(0);
  const uint32_t first = blockIdx.x << log_share;
  const uint32_t window = first >> runs.log_window << runs.log_window;
  const auto count_from = [&](uint32_t start, int log_most) {
    return static_cast<uint32_t>(lesser(runs.problem.length - start, int64_t{1} << log_most));
  };
  const uint32_t dealt = count_from(window, runs.log_window);
#pragma unroll 8
  for (uint32_t i = threadIdx.x; i < dealt; i += blockDim.x) {
    const auto placed =
        bits_as<Placed>(__ldg(reinterpret_cast<const uint2*>(runs.dealt + window) + i));
    if ((placed.position - first) >> log_share == 0) ranks[placed.position - first] = placed.rank;
  }
  __syncthreads();
  for (uint32_t i = threadIdx.x; i < count_from(first, log_share); i += blockDim.x)
    runs.problem.inverse[first + i] = ranks[i];
}

template <class Key>
__global__ void __launch_bounds__(kThreads) count_runs(const __grid_constant__ Runs<Key> runs) {
  if (!is_wanted(runs.problem.only_if)) return;
  const int64_t count = lesser(*runs.problem.found, runs.problem.capacity);
  for (int64_t rank = blockIdx.x * kThreads + threadIdx.x; rank < count;
       rank += gridDim.x * kThreads)
    runs.problem.counts[rank] = runs.starts[rank + 1] - runs.starts[rank];
}

}  // namespace

void unique_by_sorting(Context& context, const UniqueProblem& problem) {
  with_key_type(problem.dtype, [&](auto key) {
    using Key = decltype(key);
    Key* sorted = context.scratch<Key>(problem.length);
    auto* order = context.scratch<int64_t>(problem.length);
    sort(context, problem.sort_into(sorted, order));

    const int64_t kept = lesser(problem.capacity, problem.length);
    Runs<Key> runs{problem, KeyCodec<Key>(problem.dtype), sorted, order,
                   context.scratch<uint32_t>(kept + 1)};
    const int log_most_held =
        lesser(15, ceil_log2(dynamic_shared_limit(context) / sizeof(uint32_t)) - 1);
    if (problem.inverse != nullptr && problem.length > kMostPlacedAtRandom) {
      const int log_length = ceil_log2(problem.length);
      runs.log_window = greater(lesser(log_length - 8, log_most_held),
                                log_length - ceil_log2(kThreads * kMostBucketsPerThread));
      runs.windows = static_cast<int>(ceil_div(problem.length, int64_t{1} << runs.log_window));
      runs.dealt = context.scratch<Placed>(problem.length);
    }
    const int64_t tiles = ceil_div(problem.length, kThreads * kOwn);
    auto* zeros = zeroed_scratch<uint64_t>(context, tiles + 1 + runs.windows / 2);
    auto* tickets = reinterpret_cast<uint32_t*>(zeros + tiles);
    runs.filled = tickets + 1;
    launch(context, label_runs<Key>,
           {tiles, kThreads,
            runs.windows == 0 ? 0 : Dealer<Placed, kOwn>::shared_bytes(runs.windows, kThreads)},
           runs, tickets, zeros);
    if (runs.windows != 0) {
      const int log_share = lesser(runs.log_window, log_most_held);
      launch(context, place_ranks<Key>,
             {ceil_div(problem.length, 1 << log_share), kMaxBlockThreads,
              shared_bytes_for<uint32_t>(1 << log_share)},
             runs, log_share);
    }
    if (kept == 0) return;
    launch(context, count_runs<Key>,
           {ceil_div(lesser(kept, resident_threads(context)), kThreads), kThreads}, runs);
  });
}

}  // namespace thops::cuda
