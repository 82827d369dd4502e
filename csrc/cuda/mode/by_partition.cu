#include "cuda/mode/bucket_table.cuh"
#include "cuda/mode/repeat_filter.cuh"
#include "cuda/mode/strategies.h"
#include "cuda/primitives/slices/rows.cuh"
#include "cuda/runtime/gate.cuh"

namespace thops::cuda {
namespace {

constexpr int kThreads = 512;
template <class Key>
constexpr int kScatterKeysPerThread = sizeof(Key) == 8 ? 8 : 16;
constexpr int64_t kMaxHotSlots = 2048;

// Scratch memory; every array has one stretch per row.
template <class Key>
struct Partition {
  KeySplit split;
  Key* hot_keys;
  uint32_t* bin_counts;
  uint32_t* bucket_ends;   // starts until the keys are scattered
  Tally<Key>* candidates;  // one per bucket, then the best hot key
  uint32_t* is_decided;    // whether a hot key outnumbers every whole bucket
  Key* scattered;

  __device__ Partition row(int64_t slice, int64_t length) const {
    return {split,
            hot_keys + slice * split.hot_slots,
            bin_counts + slice * split.bins(),
            bucket_ends + slice * split.buckets,
            candidates + slice * (split.buckets + 1),
            is_decided + slice,
            scattered + slice * length};
  }
};

template <class Key>
__global__ void __launch_bounds__(kThreads)
    sample_hot_keys(Gate gate, const __grid_constant__ KeyedSlices<Key> rows, Partition<Key> all) {
  gate.for_each_block([&](uint32_t block_number) {
    const Partition<Key> part = all.row(block_number, rows.plan.length);
    const Key* bits = rows.data + rows.plan.locate(block_number).input;
    for (uint32_t i = threadIdx.x; i < part.split.bins(); i += blockDim.x) part.bin_counts[i] = 0;
    for (uint32_t i = threadIdx.x; i < part.split.hot_slots; i += blockDim.x) part.hot_keys[i] = 0;
    __syncthreads();
    // Samples race for their slots. Any winner gives the same mode. They come a few from each
    // place, as memory delivers a sector anyway.
    constexpr uint32_t kRun = 4;
#pragma unroll 4
    for (uint32_t i = threadIdx.x; i < part.split.samples(); i += blockDim.x) {
      const uint32_t position = sample_position(i / kRun, rows.plan.length - kRun) + i % kRun;
      const Key key = rows.codec.encode(__ldg(bits + position));
      part.hot_keys[part.split.hot_slot(key)] = key;
    }
  });
}

// Copies the hot keys to shared memory and zeroes `count` counters there.
template <class Key>
struct SharedBins {
  Key* hot_keys;
  uint32_t* counts;

  __device__ SharedBins(const Partition<Key>& part, uint32_t count, SharedArena& arena) {
    hot_keys = arena.take<Key>(part.split.hot_slots);
    counts = arena.take<uint32_t>(count);
#pragma unroll 4
    for (uint32_t i = threadIdx.x; i < part.split.hot_slots / kPerPack<Key>; i += blockDim.x)
      reinterpret_cast<uint4*>(hot_keys)[i] = __ldg(reinterpret_cast<uint4*>(part.hot_keys) + i);
    for (uint32_t i = threadIdx.x; i < count; i += blockDim.x) counts[i] = 0;
    __syncthreads();
  }

  static int64_t bytes(KeySplit split, uint32_t count) {
    return shared_bytes_for<Key>(split.hot_slots) + shared_bytes_for<uint32_t>(count);
  }
};

template <class Key>
__global__ void __launch_bounds__(kThreads)
    count_bins(Gate gate, const __grid_constant__ KeyedSlices<Key> rows, RowChunks chunks,
               Partition<Key> all) {
  gate.for_each_block([&](uint32_t block_number) {
    const RowChunk<Key> chunk(rows, chunks, block_number);
    const Partition<Key> part = all.row(chunk.slice, rows.plan.length);
    SharedArena arena;
    const SharedBins<Key> bins(part, part.split.bins(), arena);
    for_each_element(chunk.bits, chunk.size, [&](Key bits, uint32_t) {
      atomicAdd(bins.counts + part.split.bin(rows.codec.encode(bits), bins.hot_keys), 1);
    });
    __syncthreads();
    for (uint32_t i = threadIdx.x; i < part.split.bins(); i += kThreads) {
      if (bins.counts[i] != 0) atomicAdd(part.bin_counts + i, bins.counts[i]);
    }
  });
}

template <class Key>
__global__ void __launch_bounds__(kThreads)
    lay_out_buckets(Gate gate, const __grid_constant__ ModeTask<Key> task, Partition<Key> all) {
  gate.for_each_block([&](uint32_t block_number) {
    const Partition<Key> part = all.row(block_number, task.input.plan.length);
    const uint32_t buckets = part.split.buckets;
    const Team block = Team::whole_block();

    Tally<Key> hot;
    for (uint32_t i = threadIdx.x; i < part.split.hot_slots; i += blockDim.x) {
      task.consider(hot, part.hot_keys[i], part.bin_counts[buckets + i]);
    }
    hot = team_best(block, hot);

    const uint32_t share = (buckets + blockDim.x - 1) / blockDim.x;
    const uint32_t begin = threadIdx.x * share;
    const uint32_t end = lesser(begin + share, buckets);
    uint32_t total = 0;
    bool is_decided = true;
    for (uint32_t i = begin; i < end; ++i) {
      total += part.bin_counts[i];
      is_decided &= part.bin_counts[i] < hot.count;
    }
    uint32_t start = block.sum_before(total);
    for (uint32_t i = begin; i < end; ++i) {
      part.bucket_ends[i] = start;
      start += part.bin_counts[i];
    }
    is_decided = __syncthreads_and(is_decided);
    if (threadIdx.x == 0) {
      part.candidates[buckets] = hot;
      *part.is_decided = is_decided;
    }
  });
}

// A block orders its chunk by bucket in shared memory first, so that it writes runs, not words.
template <class Key>
__global__ void __launch_bounds__(kMaxBlockThreads)
    scatter_keys(Gate gate, const __grid_constant__ KeyedSlices<Key> rows, RowChunks chunks,
                 Partition<Key> all) {
  gate.for_each_block([&](uint32_t block_number) {
    constexpr int kPerThread = kScatterKeysPerThread<Key>;
    const RowChunk<Key> chunk(rows, chunks, block_number);
    const Partition<Key> part = all.row(chunk.slice, rows.plan.length);
    if (*part.is_decided) return;
    const uint32_t buckets = part.split.buckets;

    const int first = threadIdx.x / kWarpSize * kWarpSize * kPerThread + threadIdx.x % kWarpSize;
    const int left = static_cast<int>(chunk.size) - first;
    Key keys[kPerThread];
#pragma unroll
    for (int i = 0; i < kPerThread; ++i)
      keys[i] = i * kWarpSize < left ? __ldg(chunk.bits + first + i * kWarpSize) : 0;
    SharedArena arena;
    const SharedBins<Key> bins(part, buckets + kWarpSize, arena);
    uint32_t* shifts = arena.take<uint32_t>(buckets);  // from a place in `staged` to one in the row
    Key* staged = arena.take<Key>(kPerThread * blockDim.x);
    __shared__ uint32_t staged_count;

    // The bucket in the high half; in the low half, the key's turn among the chunk's keys for it.
    // One that does not move goes to a spare counter, which costs less than a branch.
    uint32_t places[kPerThread];
#pragma unroll
    for (int i = 0; i < kPerThread; ++i) {
      keys[i] = rows.codec.encode(keys[i]);
      const bool moves =
          (bins.hot_keys[part.split.hot_slot(keys[i])] != keys[i]) & (i * kWarpSize < left);
      const uint32_t bin = moves ? part.split.bucket(keys[i]) : buckets + threadIdx.x % kWarpSize;
      places[i] = (bin << 16) + atomicAdd(bins.counts + bin, 1);
    }
    __syncthreads();

    uint32_t total = 0;
    for (uint32_t i = threadIdx.x; i < buckets; i += blockDim.x) total += bins.counts[i];
    uint32_t start = Team::whole_block().sum_before(total);
    for (uint32_t i = threadIdx.x; i < buckets; i += blockDim.x) {
      const uint32_t count = bins.counts[i];
      bins.counts[i] = start;
      if (count != 0) shifts[i] = atomicAdd(part.bucket_ends + i, count) - start;
      start += count;
    }
    if (threadIdx.x + 1 == blockDim.x) staged_count = start;
    __syncthreads();

#pragma unroll
    for (int i = 0; i < kPerThread; ++i) {
      if (places[i] < buckets << 16)
        staged[bins.counts[places[i] >> 16] + (places[i] & 0xffff)] = keys[i];
    }
    __syncthreads();
    auto target = reinterpret_cast<uint64_t>(part.scattered);
    make_opaque(target);
    const uint32_t end = staged_count;
#pragma unroll 4
    for (uint32_t i = threadIdx.x; i < end; i += blockDim.x) {
      const Key key = staged[i];
      __stcg(reinterpret_cast<Key*>(target) + (shifts[part.split.bucket(key)] + i), key);
    }
  });
}

template <class Key>
int64_t scatter_shared_bytes(KeySplit split, int threads) {
  return SharedBins<Key>::bytes(split, split.buckets + kWarpSize) +
         shared_bytes_for<uint32_t>(split.buckets) +
         shared_bytes_for<Key>(threads * kScatterKeysPerThread<Key>);
}

// More distinct keys than the table holds are counted in several rounds, each of which takes a
// share of them. Only rows too long for more buckets are likely to have that many.
template <class Key>
__device__ __forceinline__ Tally<Key> best_of_repeats(const ModeTask<Key>& task,
                                                      const RepeatFilter<Key>& filter,
                                                      int most_slots, uint32_t salt) {
  const auto slots = lesser<int64_t>(4 * (int64_t{filter.count_in_block()} + 8), most_slots);
  Tally<Key> best;
  for (uint32_t rounds = 1, round = 0; round < rounds;) {
    BucketTable<Key> table(static_cast<int>(slots), salt + rounds);
    table.clear();
    bool fits = true;
    filter.for_each_kept([&](Key key) {
      if (fits && (rounds == 1 || scale_hash(hash_key(key, salt * rounds), rounds) == round))
        fits = table.add(key);
    });
    if (__syncthreads_and(fits)) {
      best = better_tally(best, table.best(task.ignore_nan));
      ++round;
    } else {
      rounds *= 2;
      round = 0;
    }
  }
  return best;
}

template <class Key>
__global__ void __launch_bounds__(kMaxBlockThreads)
    count_buckets(Gate gate, const __grid_constant__ ModeTask<Key> task, Partition<Key> all,
                  int slots) {
  gate.for_each_block([&](uint32_t block_number) {
    const uint32_t bucket = block_number % all.split.buckets;
    const Partition<Key> part = all.row(block_number / all.split.buckets, task.input.plan.length);
    const uint32_t size = part.bin_counts[bucket];
    Tally<Key> best;

    if (size != 0 && size >= part.candidates[part.split.buckets].count) {
      RepeatFilter<Key> filter(part.scattered + (part.bucket_ends[bucket] - size), size,
                               slots * BucketTable<Key>::kBytesPerSlot, part.split.salt);
      task.consider(best, Team::whole_block().min(filter.drop_singles()), 1);
      best = better_tally(best, best_of_repeats(task, filter, slots, ~part.split.salt));
    }
    if (threadIdx.x == 0) part.candidates[bucket] = best;
  });
}

}  // namespace

template <class Key>
void mode_by_partition(Context& context, const ModeTask<Key>& task, const uint32_t* flag) {
  const SlicePlan& plan = task.input.plan;
  // Smaller buckets are counted faster, but fewer are scattered faster.
  const int64_t bucket_keys = std::clamp<int64_t>(plan.length / 64, 2048, 8192);
  const int64_t max_buckets = ceil_pow2(dynamic_shared_limit(context)) / 32;
  const KeySplit split{
      static_cast<uint32_t>(lesser(ceil_div(plan.length, bucket_keys), max_buckets)),
      static_cast<uint32_t>(
          std::clamp<int64_t>(ceil_pow2(plan.length / 256), kPerPack<Key>, kMaxHotSlots))};
  const Partition<Key> part{split,
                            context.scratch<Key>(plan.slices * split.hot_slots),
                            context.scratch<uint32_t>(plan.slices * split.bins()),
                            context.scratch<uint32_t>(plan.slices * split.buckets),
                            context.scratch<Tally<Key>>(plan.slices * (split.buckets + 1)),
                            context.scratch<uint32_t>(plan.slices),
                            context.scratch<Key>(plan.slices * plan.length)};

  const Grid by_row{plan.slices, std::clamp<int>(split.hot_slots / 2, kWarpSize, kThreads)};
  launch_if(context, flag, sample_hot_keys<Key>, by_row, task.input, part);

  const RowChunks chunks = RowChunks::of(plan, 4 * context.device.multiprocessors, 1 << 13);
  launch_if(context, flag, count_bins<Key>,
            {chunks.blocks(plan), kThreads, SharedBins<Key>::bytes(split, split.bins())},
            task.input, chunks, part);
  launch_if(context, flag, lay_out_buckets<Key>, by_row, task, part);

  // Every block reserves room in every bucket, so many buckets call for large blocks.
  int scatter_threads = split.buckets <= 128 ? 256 : split.buckets <= 512 ? 512 : kMaxBlockThreads;
  while (scatter_shared_bytes<Key>(split, scatter_threads) > dynamic_shared_limit(context)) {
    scatter_threads /= 2;
  }
  const RowChunks tiles = RowChunks::of_length(plan, scatter_threads * kScatterKeysPerThread<Key>);
  launch_if(
      context, flag, scatter_keys<Key>,
      {tiles.blocks(plan), scatter_threads, scatter_shared_bytes<Key>(split, scatter_threads)},
      task.input, tiles, part);

  const int64_t room = dynamic_shared_limit(context) / BucketTable<Key>::kBytesPerSlot / 4 * 4;
  // At most half of a bucket's keys are the first of several.
  const int64_t mean_size = plan.length / split.buckets;
  const int64_t slots = lesser(round_up(3 * mean_size / 4 + 32, 4), room);
  const int count_threads = static_cast<int>(std::clamp<int64_t>(
      round_up(mean_size / (sizeof(Key) == 8 ? 20 : 32), kWarpSize), kWarpSize, kMaxBlockThreads));
  launch_if(context, flag, count_buckets<Key>,
            {plan.slices * split.buckets, count_threads, slots * BucketTable<Key>::kBytesPerSlot},
            task, part, static_cast<int>(slots));
  finish_mode(context, task, part.candidates, split.buckets + 1, flag);
}

template void mode_by_partition(Context&, const ModeTask<int32_t>&, const uint32_t*);
template void mode_by_partition(Context&, const ModeTask<int64_t>&, const uint32_t*);

}  // namespace thops::cuda
