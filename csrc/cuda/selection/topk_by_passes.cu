#include "cuda/selection/chosen.h"
#include "cuda/selection/digit_search.cuh"
#include "cuda/selection/strategies.h"

namespace thops::cuda {
namespace {

template <class Key>
struct LastKeyGoal {
  static constexpr bool kWantsAbove = false;

  uint32_t k;

  __device__ uint32_t rank(uint32_t, uint32_t) const { return k - 1; }
  __device__ void arrive(uint32_t, uint32_t, const DigitSearch<Key>&, Sighting<Key>) const {}
};

constexpr uint32_t kMaxHeld = 4096;

// Gathers each row's keys below its last one, and the earliest of those equal to it, in any order.
template <class Key>
__global__ void __launch_bounds__(kSearchPassThreads, kSearchBlocksPerMultiprocessor)
    gather_chosen(const __grid_constant__ TopKTask<Key> task,
                  const __grid_constant__ DigitSearches<Key> all, SortRecord* chosen) {
  const RowChunk<Key> chunk(task.input, all.chunks, blockIdx.x);
  const Team block = Team::whole_block();
  DigitSearch<Key>& search = all.searches[chunk.slice];
  const Key last = key_at_ordinal<Key>(search.prefix);
  const uint32_t wanted_ties = search.rank + 1;
  chosen += int64_t{chunk.slice} * task.k;

  // The search's last pass counted the ties of every chunk.
  const Sighting<Key>* sightings = all.sightings + int64_t{chunk.slice} * all.chunks.per_row;
  uint32_t ties_before = 0;
  for (uint32_t i = threadIdx.x; i < chunk.number; i += blockDim.x)
    ties_before += sightings[i].count;
  ties_before = block.sum(ties_before);
  const uint32_t ties_here = sightings[chunk.number].count;
  const bool takes_all_ties = ties_before + ties_here <= wanted_ties;

  // The search left this counter at zero.
  uint32_t* filled = &search.chunks_read;
  const auto choose = [&](Key key, uint32_t position) {
    chosen[atomicAdd(filled, 1)] = {key, chunk.slice, chunk.begin + position};
  };
  // A warp would wait for each turn at that counter, so the block takes one for all it can hold.
  __shared__ uint32_t held[kMaxHeld];
  __shared__ uint32_t seen;
  __shared__ uint32_t first_place;
  if (threadIdx.x == 0) seen = 0;
  __syncthreads();
  for_each_element(chunk.bits, chunk.size, [&](Key bits, uint32_t position) {
    const Key key = task.input.codec.encode(bits);
    if (key > last || (key == last && !takes_all_ties)) return;
    if (const uint32_t turn = atomicAdd(&seen, 1); turn < kMaxHeld) {
      held[turn] = position;
    } else {
      choose(key, position);
    }
  });
  __syncthreads();
  const uint32_t count = lesser(seen, kMaxHeld);
  if (threadIdx.x == 0 && count != 0) first_place = atomicAdd(filled, count);
  __syncthreads();
  for (uint32_t i = threadIdx.x; i < count; i += blockDim.x) {
    chosen[first_place + i] = {task.input.codec.encode(chunk.bits[held[i]]), chunk.slice,
                               chunk.begin + held[i]};
  }
  if (takes_all_ties) return;

  // Only the chunk where the wanted ties run out has to take them in order.
  constexpr uint32_t kStretch = 8;
  for (uint32_t base = 0; ties_before < wanted_ties; base += kStretch * blockDim.x) {
    const uint32_t first = base + kStretch * threadIdx.x;
    uint32_t ties = 0;
#pragma unroll
    for (uint32_t i = 0; i < kStretch; ++i) {
      ties |=
          uint32_t{first + i < chunk.size && task.input.codec.encode(chunk.bits[first + i]) == last}
          << i;
    }
    uint32_t turn = ties_before + block.sum_before(__popc(ties));
    ties_before += block.sum(__popc(ties));
    for (; ties != 0 && turn < wanted_ties; ties &= ties - 1, ++turn)
      choose(last, first + __ffs(ties) - 1);
  }
}

}  // namespace

template <class Key>
void select_by_passes(Context& context, const TopKTask<Key>& task) {
  const SlicePlan& plan = task.input.plan;
  const DigitSearches<Key> searches(context, plan, 1);
  searches.run(context, task.input, LastKeyGoal<Key>{task.k});

  SortRecord* chosen = context.scratch<SortRecord>(plan.slices * task.k);
  launch(context, gather_chosen<Key>, {searches.chunks.blocks(plan), kSearchPassThreads}, task,
         searches, chosen);
  write_in_order(context, task, chosen);
}

#define THOPS_INSTANTIATE(Key) template void select_by_passes(Context&, const TopKTask<Key>&);
THOPS_FOR_EACH_KEY_TYPE(THOPS_INSTANTIATE)

}  // namespace thops::cuda
