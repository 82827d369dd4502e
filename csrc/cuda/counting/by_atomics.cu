// Counts are integers, so atomic additions give the same totals in any order.
#include "cuda/counting/chunks.cuh"
#include "cuda/counting/strategies.h"

namespace thops::cuda {
namespace {

constexpr int kMostThreads = 512;
constexpr int kLogCachedBins = 12;

__device__ __forceinline__ void add_to_total(const HistogramProblem& problem, int64_t row,
                                             int32_t bin, uint32_t count) {
  atomicAdd(static_cast<unsigned long long*>(problem.totals) + row * problem.bins + bin,
            static_cast<unsigned long long>(count));
}

// Where there are more bins than slots, the first to ask for a slot keeps it. Frequent bins mostly
// do, and they are the ones whose additions would queue in global memory.
template <class Binner, bool HasAllBins>
__global__ void __launch_bounds__(kMostThreads, 2)
    count_chunks(const __grid_constant__ HistogramProblem problem, Chunks chunks) {
  const auto bins = static_cast<int32_t>(problem.bins);
  const int slots = HasAllBins ? bins + 1 : 1 << kLogCachedBins;
  SharedArena arena;
  uint32_t* counts = arena.take<uint32_t>(slots);
  int32_t* holders = arena.take<int32_t>(0);
  for (int slot = threadIdx.x; slot < slots; slot += blockDim.x) {
    counts[slot] = 0;
    if (!HasAllBins) holders[slot] = -1;
  }
  __syncthreads();
  const Chunk chunk(problem, chunks);
  const Binner binner(problem, chunk.row);
  chunk.for_each<typename Binner::Value>(problem, [&](auto value, int64_t) {
    const int32_t bin = binner(value);
    if (HasAllBins) return void(atomicAdd(counts + bin, 1U));
    if (bin == bins) return;
    const uint32_t slot = bin * 0x9e3779b1U >> (32 - kLogCachedBins);
    int32_t holder = holders[slot];
    if (holder < 0) holder = atomicCAS(holders + slot, -1, bin);
    holder < 0 || holder == bin ? void(atomicAdd(counts + slot, 1U))
                                : add_to_total(problem, chunk.row, bin, 1);
  });
  __syncthreads();
  for (int slot = threadIdx.x; slot < slots - HasAllBins; slot += blockDim.x) {
    if (HasAllBins && chunks.per_row == 1) {
      static_cast<int64_t*>(problem.totals)[chunk.row * bins + slot] = counts[slot];
    } else if (counts[slot] != 0) {
      add_to_total(problem, chunk.row, HasAllBins ? slot : holders[slot], counts[slot]);
    }
  }
}

template <class Binner>
__global__ void __launch_bounds__(kMostThreads)
    count_each(const __grid_constant__ HistogramProblem problem, Chunks chunks) {
  const Chunk chunk(problem, chunks);
  const Binner binner(problem, chunk.row);
  chunk.for_each<typename Binner::Value>(problem, [&](auto value, int64_t) {
    if (const int32_t bin = binner(value); bin < problem.bins)
      add_to_total(problem, chunk.row, bin, 1);
  });
}

void clear_totals(const Context& context, const HistogramProblem& problem) {
  check(cudaMemsetAsync(problem.totals, 0, problem.rows * problem.bins * sizeof(int64_t),
                        context.stream));
}

}  // namespace

void count_in_shared_memory(Context& context, const HistogramProblem& problem) {
  const int64_t all_bytes = shared_bytes_for<uint32_t>(problem.bins + 1);
  const bool has_all_bins = all_bytes <= dynamic_shared_limit(context) / 2;
  const auto threads = static_cast<int>(
      std::clamp<int64_t>(ceil_pow2(problem.length / 32), kWarpSize, kMostThreads));
  Chunks chunks = Chunks::of(context, problem,
                             8 * (has_all_bins ? problem.bins : 1 << kLogCachedBins), threads);
  chunks.log_team = ceil_log2(threads);
  if (!has_all_bins || chunks.per_row > 1) clear_totals(context, problem);
  with_binner(problem, [&](auto type) {
    using Binner = typename decltype(type)::type;
    launch(context, has_all_bins ? count_chunks<Binner, true> : count_chunks<Binner, false>,
           chunks.grid(problem,
                       has_all_bins ? all_bytes : shared_bytes_for<uint32_t>(2 << kLogCachedBins)),
           problem, chunks);
  });
}

void count_in_global_memory(Context& context, const HistogramProblem& problem) {
  clear_totals(context, problem);
  const Chunks chunks = Chunks::of(context, problem, 1, kMostThreads / 2);
  with_binner(problem, [&](auto type) {
    launch(context, count_each<typename decltype(type)::type>, chunks.grid(problem), problem,
           chunks);
  });
}

}  // namespace thops::cuda
