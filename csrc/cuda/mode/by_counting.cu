#include "cuda/mode/count_table.cuh"
#include "cuda/mode/strategies.h"
#include "cuda/primitives/slices/rows.cuh"

namespace thops::cuda {
namespace {

constexpr int kThreads = 512;

template <class Key>
inline constexpr uint32_t kKeys = 1U << (8 * sizeof(Key));

// 65,536 counters do not fit in shared memory. Neighbouring blocks read the same chunk, through L2,
// and each counts one band of the keys.
template <class Key>
inline constexpr uint32_t kBandKeys = lesser(kKeys<Key>, 1U << 13);
template <class Key>
inline constexpr uint32_t kBands = kKeys<Key> / kBandKeys<Key>;

template <class Key>
__global__ void __launch_bounds__(kThreads)
    count_keys(const __grid_constant__ KeyedSlices<Key> rows, RowChunks chunks, uint32_t* totals) {
  __shared__ uint32_t counts[kBandKeys<Key>];
  for (uint32_t i = threadIdx.x; i < kBandKeys<Key>; i += kThreads) counts[i] = 0;
  __syncthreads();

  // Counting raw bits spares the encoding, which is done once per counter instead.
  const uint32_t band_start = blockIdx.x % kBands<Key> * kBandKeys<Key>;
  const RowChunk<Key> chunk(rows, chunks, blockIdx.x / kBands<Key>);
  for_each_element(chunk.bits, chunk.size, [&](Key bits, uint32_t) {
    const uint32_t counter = static_cast<std::make_unsigned_t<Key>>(bits) - band_start;
    if (counter < kBandKeys<Key>) atomicAdd(counts + counter, 1);
  });
  __syncthreads();

  totals += int64_t{chunk.slice} * kKeys<Key>;
  for (uint32_t i = threadIdx.x; i < kBandKeys<Key>; i += kThreads) {
    if (counts[i] == 0) continue;
    atomicAdd(totals + key_ordinal(rows.codec.encode(static_cast<Key>(band_start + i))), counts[i]);
  }
}

template <class Key>
__global__ void __launch_bounds__(kThreads)
    best_of_bands(const __grid_constant__ ModeTask<Key> task, const uint32_t* totals,
                  Tally<Key>* candidates) {
  const uint32_t band_start = blockIdx.x % kBands<Key> * kBandKeys<Key>;
  totals += int64_t{blockIdx.x} * kBandKeys<Key>;
  Tally<Key> best;
#pragma unroll 8
  for (uint32_t i = threadIdx.x; i < kBandKeys<Key>; i += kThreads) {
    task.consider(best, key_at_ordinal<Key>(band_start + i), __ldg(totals + i));
  }
  best = team_best(Team::whole_block(), best);
  if (threadIdx.x == 0) candidates[blockIdx.x] = best;
}

}  // namespace

template <class Key>
void mode_by_counting(Context& context, const ModeTask<Key>& task) {
  const SlicePlan& plan = task.input.plan;
  const RowChunks chunks =
      RowChunks::of(plan, 8 * context.device.multiprocessors / kBands<Key>, 1 << 14);
  uint32_t* totals = zeroed_scratch<uint32_t>(context, plan.slices * kKeys<Key>);
  auto* candidates = context.scratch<Tally<Key>>(plan.slices * kBands<Key>);
  launch(context, count_keys<Key>, {chunks.blocks(plan) * kBands<Key>, kThreads}, task.input,
         chunks, totals);
  launch(context, best_of_bands<Key>, {plan.slices * kBands<Key>, kThreads}, task, totals,
         candidates);
  finish_mode(context, task, candidates, kBands<Key>);
}

template void mode_by_counting(Context&, const ModeTask<int8_t>&);
template void mode_by_counting(Context&, const ModeTask<int16_t>&);

}  // namespace thops::cuda
