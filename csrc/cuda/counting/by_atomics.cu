// Counts are integers, so atomic additions give the same totals in any order.
#include "cuda/counting/chunks.cuh"
#include "cuda/counting/strategies.h"

namespace thops::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kLogCachedBins = 12;
// Each reads all elements, though mostly from the cache.
constexpr int kMostShares = 4;

__device__ __forceinline__ void add_to_total(const HistogramProblem& problem, int64_t row,
                                             int32_t bin, uint32_t count) {
  atomicAdd(static_cast<unsigned long long*>(problem.totals) + row * problem.bins + bin,
            static_cast<unsigned long long>(count));
}

// Where a block cannot hold all bins, neighbouring blocks take the same chunk, and a share of the
// bins each.
template <class Binner>
__global__ void __launch_bounds__(kMaxBlockThreads, 1)
    count_chunks(const __grid_constant__ HistogramProblem problem, Chunks chunks, uint32_t shares,
                 uint32_t slots) {
  uint32_t* const counts = SharedArena().take<uint32_t>(0);
  for (uint32_t slot = threadIdx.x; slot < slots; slot += blockDim.x) counts[slot] = 0;
  const Chunk chunk(problem, chunks, blockIdx.x / shares);
  const Binner binner(problem, chunk.row);
  const uint32_t first_bin = blockIdx.x % shares * slots;
  slots = lesser<uint32_t>(slots, problem.bins - first_bin);
  __syncthreads();
  chunk.for_each<typename Binner::Value>(problem, [&](auto value, int64_t) {
    atomicAdd(counts + lesser(binner(value) - first_bin, slots), 1U);
  });
  __syncthreads();
  for (uint32_t slot = threadIdx.x; slot < slots; slot += blockDim.x) {
    if (chunks.per_row == 1) {
      static_cast<int64_t*>(problem.totals)[chunk.row * problem.bins + first_bin + slot] =
          counts[slot];
    } else if (counts[slot] != 0) {
      add_to_total(problem, chunk.row, first_bin + slot, counts[slot]);
    }
  }
}

// For more bins than that. The first to ask for a slot keeps it. Frequent bins mostly do, and they
// are the ones whose additions would queue in global memory.
template <class Binner>
__global__ void __launch_bounds__(kMaxBlockThreads, 1)
    count_through_cache(const __grid_constant__ HistogramProblem problem, Chunks chunks) {
  constexpr int kSlots = 1 << kLogCachedBins;
  __shared__ uint32_t counts[kSlots];
  __shared__ int32_t holders[kSlots];
  for (int slot = threadIdx.x; slot < kSlots; slot += blockDim.x)
    counts[slot] = 0, holders[slot] = -1;
  __syncthreads();
  const Chunk chunk(problem, chunks);
  const Binner binner(problem, chunk.row);
  chunk.for_each<typename Binner::Value>(problem, [&](auto value, int64_t) {
    const int32_t bin = binner(value);
    if (bin == problem.bins) return;
    const uint32_t slot = bin * 0x9e3779b1U >> (32 - kLogCachedBins);
    int32_t holder = holders[slot];
    if (holder < 0) holder = atomicCAS(holders + slot, -1, bin);
    holder < 0 || holder == bin ? void(atomicAdd(counts + slot, 1U))
                                : add_to_total(problem, chunk.row, bin, 1);
  });
  __syncthreads();
  for (int slot = threadIdx.x; slot < kSlots; slot += blockDim.x) {
    if (counts[slot] != 0) add_to_total(problem, chunk.row, holders[slot], counts[slot]);
  }
}

template <class Binner>
__global__ void __launch_bounds__(kThreads)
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
  const int64_t shares =
      ceil_div(problem.bins, dynamic_shared_limit(context) / sizeof(uint32_t) - 4);
  const bool caches = shares > kMostShares;
  const int64_t slots = caches ? 1 << kLogCachedBins : ceil_div(problem.bins, shares);
  const int64_t shared_bytes = caches ? 0 : shared_bytes_for<uint32_t>(slots + 1);
  const int most_threads =
      shared_bytes > dynamic_shared_limit(context) / 3 ? kMaxBlockThreads : 512;
  const auto threads = static_cast<int>(
      std::clamp<int64_t>(ceil_pow2(problem.length / 32), kWarpSize, most_threads));
  with_binner(problem, [&](auto type) {
    using Binner = typename decltype(type)::type;
    const int64_t wave =
        blocks_that_fit(context, count_chunks<Binner>, {INT32_MAX, threads, shared_bytes});
    // Several rows seldom fill one wave evenly.
    const int64_t blocks = (problem.rows == 1 ? 1 : 4) * wave / (caches ? 1 : shares);
    Chunks chunks = Chunks::of(problem, blocks, greater<int64_t>(2 * slots, 8 * threads), threads);
    chunks.log_team = ceil_log2(threads);
    if (caches || chunks.per_row > 1) clear_totals(context, problem);
    Grid grid = chunks.grid(problem, shared_bytes);
    if (caches) return launch(context, count_through_cache<Binner>, grid, problem, chunks);
    grid.blocks *= shares;
    launch(context, count_chunks<Binner>, grid, problem, chunks, static_cast<uint32_t>(shares),
           static_cast<uint32_t>(slots));
  });
}

void count_in_global_memory(Context& context, const HistogramProblem& problem) {
  clear_totals(context, problem);
  const Chunks chunks = Chunks::of(context, problem, kThreads);
  with_binner(problem, [&](auto type) {
    launch(context, count_each<typename decltype(type)::type>, chunks.grid(problem), problem,
           chunks);
  });
}

}  // namespace thops::cuda
