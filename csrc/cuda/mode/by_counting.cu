#include "cuda/mode/count_table.cuh"
#include "cuda/mode/strategies.h"
#include "cuda/primitives/slices/rows.cuh"
#include "cuda/runtime/gate.cuh"

namespace thops::cuda {
namespace {

using Key = int16_t;

constexpr uint32_t kKeys = 1 << 16;

// A block has 16-bit counters for a band of the ordinals, which is all of them where shared memory
// allows. Neighbouring blocks count other bands of the same chunk, which they share through L2.
struct Bands {
  int log_count;
  uint32_t* totals;  // by slice, then by ordinal; null if a slice is one chunk

  THOPS_INLINE uint32_t keys() const { return kKeys >> log_count; }
};

__global__ void __launch_bounds__(kMaxBlockThreads) clear_totals(Gate gate, uint32_t* totals) {
  gate.for_each_block([&](uint32_t block) {
    reinterpret_cast<uint4*>(totals)[int64_t{block} * kMaxBlockThreads + threadIdx.x] = {};
  });
}

// A counter that reaches kCarried hands that much to a list. All have done so by the end of a
// stretch, which is too short to overflow one.
constexpr uint32_t kCarried = 1 << 14;
constexpr uint32_t kStretchLength = 3 * kCarried;
constexpr int kMaxCarries = 256;
constexpr int64_t kMaxChunkLength = kMaxCarries * kCarried;

__global__ void __launch_bounds__(kMaxBlockThreads)
    count_keys(Gate gate, const __grid_constant__ ModeTask<Key> task, RowChunks chunks, Bands bands,
               Tally<Key>* candidates) {
  __shared__ uint16_t carriers[kMaxCarries];
  __shared__ uint32_t carries;
  gate.for_each_block([&](uint32_t block) {
    const Team team = Team::whole_block();
    auto* pairs = SharedArena().take<uint32_t>(0);
    const auto* counters = reinterpret_cast<const uint16_t*>(pairs);
    clear_table(team, pairs, bands.keys() / 2);
    if (threadIdx.x == 0) carries = 0;
    __syncthreads();
    const uint32_t band_start = block % (1 << bands.log_count) * bands.keys();
    const RowChunk<Key> chunk(task.input, chunks, block >> bands.log_count);
    // The count above the inverted counter. Each addition returns one, so none need be searched
    // for.
    uint32_t best_score = 0;
    for (uint32_t done = 0; done < chunk.size; done += kStretchLength) {
      for_each_element(
          chunk.bits + done, lesser(chunk.size - done, kStretchLength), [&](Key bits, uint32_t) {
            const Key key = task.input.codec.encode(bits);
            const uint32_t counter = key_ordinal(key) - band_start;
            if (counter >= bands.keys() || task.ignores(key)) return;
            const uint32_t shift = counter % 2 * 16;
            const uint32_t count = (atomicAdd(pairs + counter / 2, 1U << shift) >> shift) + 1;
            best_score = greater(best_score, count << 16 | (counter ^ UINT16_MAX));
            if (count % kCarried != 0) return;
            atomicAdd(pairs + counter / 2, -(kCarried << shift));
            carriers[atomicAdd(&carries, 1)] = static_cast<uint16_t>(counter);
          });
      __syncthreads();
    }

    if (bands.totals != nullptr) {
      uint32_t* totals = bands.totals + int64_t{chunk.slice} * kKeys + band_start;
      if (threadIdx.x < carries) atomicAdd(totals + carriers[threadIdx.x], kCarried);
#pragma unroll 4
      for (uint32_t i = threadIdx.x; i < bands.keys(); i += kMaxBlockThreads) {
        if (counters[i] != 0) atomicAdd(totals + i, counters[i]);
      }
      return;
    }
    uint32_t counter = ~best_score & UINT16_MAX;
    uint32_t count = best_score >> 16;
    if (threadIdx.x < carries) {
      counter = carriers[threadIdx.x];
      count = counters[counter];
      for (uint32_t i = 0; i < carries; ++i) count += carriers[i] == counter ? kCarried : 0;
    }
    Tally<Key> best;
    task.consider(best, key_at_ordinal<Key>(band_start + counter), count);
    best = team_best(team, best);
    if (threadIdx.x == 0) candidates[block] = best;
  });
}

constexpr int kElectors = 256;
constexpr uint32_t kKeysPerElection = 8192;

__global__ void __launch_bounds__(kElectors)
    best_of_totals(Gate gate, const __grid_constant__ ModeTask<Key> task, const uint32_t* totals,
                   Tally<Key>* candidates) {
  gate.for_each_block([&](uint32_t block) {
    Tally<Key> best;
#pragma unroll 8
    for (uint32_t i = threadIdx.x; i < kKeysPerElection; i += kElectors) {
      const int64_t counter = int64_t{block} * kKeysPerElection + i;
      task.consider(best, key_at_ordinal<Key>(counter), __ldg(totals + counter));
    }
    best = team_best(Team::whole_block(), best);
    if (threadIdx.x == 0) candidates[block] = best;
  });
}

}  // namespace

void mode_by_counting(Context& context, const ModeTask<Key>& task, const uint32_t* flag) {
  const SlicePlan& plan = task.input.plan;
  Bands bands{0, nullptr};
  while (bands.keys() * sizeof(uint16_t) > dynamic_shared_limit(context)) ++bands.log_count;
  // The totals of a slice of two chunks are no larger than it is.
  RowChunks chunks = RowChunks::of(plan, 2 * context.device.multiprocessors, 2 * kKeys);
  if (chunks.length > kMaxChunkLength) chunks = RowChunks::of_length(plan, kMaxChunkLength);
  const bool is_whole = chunks.per_row == 1;
  const int64_t per_row = is_whole ? 1 << bands.log_count : kKeys / kKeysPerElection;
  auto* candidates = context.scratch<Tally<Key>>(plan.slices * per_row);
  if (!is_whole) {
    bands.totals = context.scratch<uint32_t>(plan.slices * kKeys);
    launch_if(context, flag, clear_totals,
              {plan.slices * kKeys / 4 / kMaxBlockThreads, kMaxBlockThreads}, bands.totals);
  }
  launch_if(context, flag, count_keys,
            {chunks.blocks(plan) << bands.log_count, kMaxBlockThreads,
             shared_bytes_for<uint16_t>(bands.keys())},
            task, chunks, bands, candidates);
  if (!is_whole)
    launch_if(context, flag, best_of_totals, {plan.slices * per_row, kElectors}, task, bands.totals,
              candidates);
  finish_mode(context, task, candidates, per_row, flag);
}

}  // namespace thops::cuda
