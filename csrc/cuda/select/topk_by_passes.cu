#include <cub/device/device_merge_sort.cuh>

#include "cuda/select/digit_search.cuh"
#include "cuda/select/strategies.h"

namespace thops::cuda {
namespace {

// One type for all keys, because each instance of the sort is slow to compile.
struct Chosen {
  int64_t key;
  uint32_t slice;
  uint32_t index;
};

struct InResultOrder {
  __device__ bool operator()(const Chosen& a, const Chosen& b) const {
    if (a.slice != b.slice) return a.slice < b.slice;
    return a.key != b.key ? a.key < b.key : a.index < b.index;
  }
};

template <class Key>
struct LastKeyGoal {
  static constexpr bool kWantsAbove = false;

  uint32_t k;

  __device__ uint32_t rank(uint32_t, uint32_t) const { return k - 1; }
  __device__ void arrive(uint32_t, uint32_t, const DigitSearch<Key>&, Sighting<Key>) const {}
};

// Gathers each row's keys below its last one, and the earliest of those equal to it, in any order.
template <class Key>
__global__ void __launch_bounds__(kSearchPassThreads, kSearchBlocksPerMultiprocessor)
    gather_chosen(const __grid_constant__ TopKTask<Key> task,
                  const __grid_constant__ DigitSearches<Key> all, Chosen* chosen) {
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
  for_each_element(chunk.bits, chunk.size, [&](Key bits, uint32_t position) {
    const Key key = task.input.codec.encode(bits);
    if (key < last || (key == last && takes_all_ties)) choose(key, position);
  });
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

constexpr int kWriteThreads = 256;

template <class Key>
__global__ void __launch_bounds__(kWriteThreads)
    write_chosen(const __grid_constant__ TopKTask<Key> task, const Chosen* chosen, int64_t count) {
  const int64_t place = int64_t{blockIdx.x} * kWriteThreads + threadIdx.x;
  if (place >= count) return;
  const Chosen one = chosen[place];
  task.write(task.input.plan.locate(one.slice), place - int64_t{one.slice} * task.k,
             static_cast<Key>(one.key), one.index);
}

void sort_chosen(Context& context, Chosen* chosen, int64_t count) {
  size_t bytes = 0;
  check(cub::DeviceMergeSort::SortKeys(nullptr, bytes, chosen, count, InResultOrder{},
                                       context.stream));
  check(cub::DeviceMergeSort::SortKeys(context.scratch<char>(bytes), bytes, chosen, count,
                                       InResultOrder{}, context.stream));
}

}  // namespace

template <class Key>
void select_by_passes(Context& context, const TopKTask<Key>& task) {
  const SlicePlan& plan = task.input.plan;
  const DigitSearches<Key> searches(context, plan, 1);
  searches.run(context, task.input, LastKeyGoal<Key>{task.k});

  const int64_t count = plan.slices * task.k;
  Chosen* chosen = context.scratch<Chosen>(count);
  launch(context, gather_chosen<Key>, {searches.chunks.blocks(plan), kSearchPassThreads}, task,
         searches, chosen);
  sort_chosen(context, chosen, count);
  launch(context, write_chosen<Key>, {ceil_div(count, kWriteThreads), kWriteThreads}, task, chosen,
         count);
}

#define THOPS_INSTANTIATE(Key) template void select_by_passes(Context&, const TopKTask<Key>&);
THOPS_FOR_EACH_KEY_TYPE(THOPS_INSTANTIATE)

}  // namespace thops::cuda
