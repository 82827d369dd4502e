#include "core/primitives/key_hash.h"
#include "cuda/primitives/slices/panels.cuh"
#include "cuda/primitives/sort/on_device.h"
#include "cuda/runtime/launch.cuh"
#include "cuda/selection/bisection.cuh"
#include "cuda/selection/strategies.h"

// A sorted sample cuts each row into buckets, of about the same size whatever the data. One read
// counts them, and another lists those that hold a wanted rank. A key that repeats in the sample
// has a bucket to itself, which needs no list.
namespace thops::cuda {
namespace {

constexpr int kThreads = 256;

enum class Need : uint8_t { Nothing, FirstPosition, List, WholeSlice };

// Scratch memory. Every array has one stretch for each slice.
template <class Key>
struct Buckets {
  using Wide = WideKey<Key>;

  int log_count;
  uint32_t list_room;
  const FarPlacedKey<Key>* sample;
  uint32_t* before;   // the elements in each bucket at first, and then those before it
  uint32_t* cursors;  // the next slot of its list, or its first position
  Need* needs;
  Key* listed_keys;
  uint32_t* listed_positions;  // null if indices are not wanted

  THOPS_INLINE uint32_t count() const { return 1U << log_count; }

  __device__ Buckets of(int64_t slice) const {
    const int64_t first = slice << log_count;
    return {log_count,
            list_room,
            sample + first,
            before + first,
            cursors + first,
            needs + first,
            listed_keys + slice * list_room,
            listed_positions ? listed_positions + slice * list_room : nullptr};
  }

  // The last bucket has the largest key alone, and so counts the NaNs.
  __device__ Wide lowest_key(uint32_t bucket) const {
    if (bucket == 0) return kMinKey<Key>;
    const Wide key = sample[bucket].key();
    if (bucket == count() - 1 || key == kMaxKey<Key>) return kMaxKey<Key>;
    return key + (bucket > 1 && sample[bucket - 1].key() == key);
  }

  __device__ bool has_one_key(uint32_t bucket) const {
    return bucket == count() - 1 || lowest_key(bucket + 1) - 1 == lowest_key(bucket);
  }

  __device__ uint32_t size(uint32_t bucket, uint32_t length) const {
    return (bucket == count() - 1 ? length : before[bucket + 1]) - before[bucket];
  }

  __device__ uint32_t holding(uint32_t rank) const {
    uint32_t bucket = 0;
    for (uint32_t step = count() / 2; step > 0; step /= 2)
      bucket += before[bucket + step] <= rank ? step : 0;
    return bucket;
  }

  __device__ Target target(const SelectTask<Key>& task, int64_t number) const {
    return task.target(number, task.counts_nans() ? size(count() - 1, task.input.length()) : 0);
  }
};

template <class Key>
__device__ Key key_at(const KeyedSlices<Key>& rows, SliceOffsets at, int64_t position) {
  return rows.codec.encode(__ldg(rows.address_of(at, position)));
}

template <class Key>
__global__ void __launch_bounds__(kThreads)
    take_sample(const __grid_constant__ KeyedSlices<Key> rows, Buckets<Key> all, uint32_t salt,
                FarPlacedKey<Key>* sample) {
  const int64_t item = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  const uint32_t position = scale_hash(hash_key(static_cast<int32_t>(item), salt), rows.length());
  sample[item] = {key_at(rows, rows.plan.locate(item >> all.log_count), position), 0};
  all.before[item] = 0;
  all.needs[item] = Need::Nothing;
}

constexpr int kSearchesAtOnce = 8;

template <class Wide>
__device__ __forceinline__ void search_tree(const Wide* tree, int levels,
                                            const Wide (&keys)[kSearchesAtOnce],
                                            uint32_t (&buckets)[kSearchesAtOnce]) {
#pragma unroll
  for (uint32_t& node : buckets) node = 1;
#pragma unroll 2
  for (int level = 0; level < levels; ++level) {
#pragma unroll
    for (int i = 0; i < kSearchesAtOnce; ++i)
      buckets[i] = 2 * buckets[i] + (keys[i] >= tree[buckets[i]]);
  }
#pragma unroll
  for (uint32_t& node : buckets) node -= 1U << levels;
}

// Counts the buckets, or if `Lists`, gathers what is needed of them.
template <class Key, bool Lists>
__global__ void __launch_bounds__(kMaxBlockThreads)
    read_into_buckets(const __grid_constant__ KeyedSlices<Key> rows,
                      const __grid_constant__ PanelShape shape, Buckets<Key> all,
                      uint32_t blocks_per_row) {
  using Wide = WideKey<Key>;
  const uint32_t slice = blockIdx.x / blocks_per_row;
  const Buckets<Key> buckets = all.of(slice);
  SharedArena arena;
  // A binary tree by levels, as the halving steps in a sorted array would all fall in one bank.
  Wide* tree = arena.take<Wide>(buckets.count());
  uint32_t* words = arena.take<uint32_t>(buckets.count());  // counts, or first positions
  Need* needs = arena.take<Need>(buckets.count());
#pragma unroll 4
  for (uint32_t bucket = threadIdx.x; bucket < buckets.count(); bucket += blockDim.x) {
    tree[bucket == 0 ? 0 : (buckets.count() + bucket) >> __ffs(bucket)] =
        buckets.lowest_key(bucket);
    words[bucket] = Lists ? UINT32_MAX : 0;
    if (Lists) needs[bucket] = buckets.needs[bucket];
  }
  __syncthreads();

  const PanelReader<Key> reader(rows, shape, Panel(rows.plan, shape, slice));
  const uint32_t readers = blockDim.x / kPanelThreads;
  for (uint32_t tile =
           (blockIdx.x - slice * blocks_per_row) * readers + threadIdx.x / kPanelThreads;
       tile < shape.tiles; tile += blocks_per_row * readers) {
    const Batch<Key> batch = reader.load(tile);
#pragma unroll
    for (int first = 0; first < Batch<Key>::kLength; first += kSearchesAtOnce) {
      Wide keys[kSearchesAtOnce];
      uint32_t found[kSearchesAtOnce];
#pragma unroll
      for (int i = 0; i < kSearchesAtOnce; ++i) keys[i] = rows.codec.encode(batch[first + i]);
      search_tree(tree, buckets.log_count, keys, found);
      // All slots are reserved before any is used, so that the round trips overlap.
      uint32_t listed = 0;
#pragma unroll
      for (int i = 0; i < kSearchesAtOnce; ++i) {
        if ((batch.present >> (first + i) & 1) == 0) continue;
        if constexpr (!Lists) {
          atomicAdd(words + found[i], 1);
        } else if (needs[found[i]] == Need::List) {
          listed |= 1U << i;
          found[i] = atomicAdd(buckets.cursors + found[i], 1);
        } else if (needs[found[i]] == Need::FirstPosition) {
          atomicMin(words + found[i], reader.position(tile, first + i));
        }
      }
#pragma unroll
      for (int i = 0; i < kSearchesAtOnce; ++i) {
        if ((listed >> i & 1) == 0) continue;
        buckets.listed_keys[found[i]] = static_cast<Key>(keys[i]);
        if (buckets.listed_positions != nullptr)
          buckets.listed_positions[found[i]] = reader.position(tile, first + i);
      }
    }
  }
  __syncthreads();
  for (uint32_t bucket = threadIdx.x; bucket < buckets.count(); bucket += blockDim.x) {
    if (Lists && words[bucket] != UINT32_MAX) atomicMin(buckets.cursors + bucket, words[bucket]);
    if (!Lists && words[bucket] != 0) atomicAdd(buckets.before + bucket, words[bucket]);
  }
}

// Calls visit(bucket, the sum of size_of() over the buckets before it, its own). Each warp takes a
// stretch of them, 32 at a time.
template <class SizeOf, class Visit>
__device__ __forceinline__ void scan_buckets(uint32_t count, SizeOf size_of, Visit visit) {
  const Team warp(kWarpSize, threadIdx.x / kWarpSize);
  const uint32_t steps = count / blockDim.x;
  const uint32_t first = warp.number * steps * kWarpSize + warp.rank;
  uint32_t total = 0;
  for (uint32_t i = 0; i < steps; ++i) total += size_of(first + i * kWarpSize);
  uint32_t before = __shfl_sync(kAllLanes, Team::whole_block().sum_before(total), 0);
  for (uint32_t i = 0; i < steps; ++i) {
    const uint32_t size = size_of(first + i * kWarpSize);
    visit(first + i * kWarpSize, before + warp.sum_before(size), size);
    before += warp.sum(size);
  }
  __syncthreads();
}

template <class Key>
__global__ void __launch_bounds__(kMaxBlockThreads)
    choose_buckets(const __grid_constant__ SelectTask<Key> task, Buckets<Key> all) {
  const Buckets<Key> stored = all.of(blockIdx.x);
  Buckets<Key> buckets = stored;
  SharedArena arena;
  buckets.before = arena.take<uint32_t>(buckets.count());
  buckets.needs = arena.take<Need>(buckets.count());
#pragma unroll 8
  for (uint32_t bucket = threadIdx.x; bucket < buckets.count(); bucket += blockDim.x)
    buckets.before[bucket] = __ldcg(stored.before + bucket);
  __syncthreads();
  scan_buckets(
      buckets.count(), [&](uint32_t bucket) { return buckets.before[bucket]; },
      [&](uint32_t bucket, uint32_t before, uint32_t) {
        stored.before[bucket] = buckets.before[bucket] = before;
      });
  for (int64_t i = threadIdx.x; i < 2 * task.targets(); i += blockDim.x) {
    const Target target = buckets.target(task, i / 2);
    const uint32_t bucket = buckets.holding(i % 2 == 0 ? target.rank : target.next_rank());
    const Need of_one_key = task.indices ? Need::FirstPosition : Need::Nothing;
    // Through global memory, where threads may write the same value together.
    stored.needs[bucket] = buckets.has_one_key(bucket) ? of_one_key : Need::List;
  }
  __syncthreads();
#pragma unroll 8
  for (uint32_t bucket = threadIdx.x; bucket < buckets.count(); bucket += blockDim.x)
    buckets.needs[bucket] = stored.needs[bucket];
  __syncthreads();
  scan_buckets(
      buckets.count(),
      [&](uint32_t bucket) {
        return buckets.needs[bucket] == Need::List ? buckets.size(bucket, task.input.length()) : 0;
      },
      [&](uint32_t bucket, uint32_t before, uint32_t size) {
        stored.cursors[bucket] = size == 0 ? UINT32_MAX : before;
        // The sample is random, so no data makes this likely.
        if (size != 0 && before + size > buckets.list_room) stored.needs[bucket] = Need::WholeSlice;
      });
}

template <class Key>
__global__ void __launch_bounds__(kThreads)
    select_in_buckets(const __grid_constant__ SelectTask<Key> task, Buckets<Key> all) {
  const auto targets = static_cast<uint32_t>(task.targets());
  const uint32_t slice = blockIdx.x / targets;
  const uint32_t number = blockIdx.x - slice * targets;
  const Buckets<Key> buckets = all.of(slice);
  const SliceOffsets at = task.input.plan.locate(slice);
  const Team block = Team::whole_block();
  const auto found_at = [&](uint32_t rank, uint32_t& end) {
    const uint32_t bucket = buckets.holding(rank);
    const uint32_t size = buckets.size(bucket, task.input.length());
    end = buckets.before[bucket] + size;
    if (buckets.needs[bucket] == Need::WholeSlice) {
      return find_by_bisection<Key>(
          block, task.input.length(), rank, [&](int64_t i) { return key_at(task.input, at, i); },
          [](int64_t i) { return i; });
    }
    const Found<Key> only{static_cast<Key>(buckets.lowest_key(bucket)), buckets.cursors[bucket]};
    if (buckets.needs[bucket] != Need::List) return Neighbours<Key>{only, only};
    const uint32_t first = buckets.cursors[bucket] - size;
    return find_by_bisection<Key>(
        block, size, rank - buckets.before[bucket],
        [&](int64_t i) { return buckets.listed_keys[first + i]; },
        [&](int64_t i) {
          return buckets.listed_positions ? buckets.listed_positions[first + i] : 0;
        });
  };
  const Target target = buckets.target(task, number);
  const auto [found, next] = find_both<Key>(target, found_at);
  if (threadIdx.x == 0) task.write(at, number, target, found, next);
}

}  // namespace

template <class Key>
void select_by_buckets(Context& context, const SelectTask<Key>& task) {
  const SlicePlan& plan = task.input.plan;
  constexpr int64_t kBytesPerBucket = sizeof(WideKey<Key>) + sizeof(uint32_t) + sizeof(Need);
  const int64_t most =
      lesser<int64_t>(floor_pow2(dynamic_shared_limit(context) / kBytesPerBucket), 1 << 14);
  const int64_t wanted = greater(plan.length / 1024, 4 * task.targets());
  const int64_t count = lesser(ceil_pow2(greater<int64_t>(wanted, kThreads)), most);
  // The bucket that holds a given rank is twice as large as the average one.
  const auto targets = static_cast<double>(task.targets());
  const double buckets_of_room = 2 * targets + 8 * std::sqrt(targets) + 24;
  const int64_t room =
      lesser(static_cast<int64_t>(buckets_of_room * (plan.length / count + 2)), plan.length);

  const int64_t total = plan.slices * count;
  auto* sample = context.scratch<FarPlacedKey<Key>>(2 * total);
  Buckets<Key> all{ceil_log2(count),
                   static_cast<uint32_t>(room),
                   nullptr,
                   context.scratch<uint32_t>(total),
                   context.scratch<uint32_t>(total),
                   context.scratch<Need>(total),
                   context.scratch<Key>(plan.slices * room),
                   task.indices ? context.scratch<uint32_t>(plan.slices * room) : nullptr};
  launch(context, take_sample<Key>, {total / kThreads, kThreads}, task.input, all, process_salt(),
         sample);
  all.sample = sort_by_merging(context, sample, sample + total, plan.slices, count);

  const PanelShape shape(task.input);
  // Large tables leave room for few blocks, which then need more threads.
  Grid grid{INT32_MAX, count >= 4096 ? kMaxBlockThreads : kPanelThreads, count * kBytesPerBucket};
  const int64_t resident = blocks_that_fit(context, read_into_buckets<Key, true>, grid);
  const auto blocks_per_row = static_cast<uint32_t>(
      greater<int64_t>(lesser(resident / plan.slices, plan.length / (4 * count)), 1));
  grid.blocks = plan.slices * blocks_per_row;
  launch(context, read_into_buckets<Key, false>, grid, task.input, shape, all, blocks_per_row);
  launch(context, choose_buckets<Key>,
         {plan.slices, static_cast<int>(lesser<int64_t>(count, kMaxBlockThreads)),
          count * int64_t{sizeof(uint32_t) + sizeof(Need)}},
         task, all);
  launch(context, read_into_buckets<Key, true>, grid, task.input, shape, all, blocks_per_row);
  const int threads = plan.length / count >= 512 ? kThreads : kWarpSize;
  launch(context, select_in_buckets<Key>, {plan.slices * task.targets(), threads}, task, all);
}

template void select_by_buckets(Context&, const SelectTask<int16_t>&);
template void select_by_buckets(Context&, const SelectTask<int32_t>&);
template void select_by_buckets(Context&, const SelectTask<int64_t>&);

}  // namespace thops::cuda
