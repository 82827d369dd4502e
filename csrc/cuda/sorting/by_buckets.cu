// Long rows of 4- or 8-byte keys. A sorted sample cuts each row into buckets that fit in a block.
// One read counts those, another deals the keys into them, and a block then sorts each where it
// lies. Samples and keys are compared with their positions, so equal keys cannot swell a bucket.
#include "core/primitives/key_hash.h"
#include "cuda/primitives/bits.cuh"
#include "cuda/primitives/sort/in_team.cuh"
#include "cuda/runtime/launch.cuh"
#include "cuda/sorting/deal.cuh"
#include "cuda/sorting/spread.cuh"
#include "cuda/sorting/strategies.h"

namespace thops::cuda {
namespace {

constexpr int kThreads = 512;
constexpr int kMostBuckets = kThreads * kMostBucketsPerThread;
constexpr int kMostDealtAtOnce = 1200;
constexpr int kSearches = 8;  // that a thread has under way

template <class Key>
constexpr int kDealtByThread = sizeof(Key) == 8 ? 9 : 12;

template <class Key>
struct Buckets {
  using Item = PlacedKey<Key>;

  SortTask<Key> task;
  int per_row;
  int capacity;  // twice their mean size
  int samples_each;
  uint32_t salt;
  uint64_t sample_step;  // with 32 bits after the point
  const Key* sorted_samples;
  const int64_t* sample_order;
  uint32_t* ends;       // by row and bucket: the size, then the start, and the end after the deal
  uint16_t* numbers;    // of each element's bucket
  uint32_t* positions;  // of dealt 8-byte keys

  // Memory is slow to write runs of a few items. So where the buckets are many, a first deal is
  // into *bundles* of them, in the memory below. A bundle's keys still have their elements' bits.
  int log_bundle;  // or 0
  uint32_t* bundle_ends;
  Key* bundled_keys;
  uint32_t* bundled_positions;
  uint16_t* bundled_numbers;

  __host__ __device__ int samples() const { return per_row * samples_each; }

  // One from each of equal stretches, so that they are in the order of their positions.
  __device__ uint32_t position_of_sample(uint32_t sample) const {
    return __umul64hi(uint64_t{sample} << 32 | hash_key(sample, salt), sample_step);
  }

  // The last item that the bucket may have.
  __device__ Item splitter(int64_t row, int bucket) const {
    if (bucket >= per_row - 1) return Item::last();
    const int64_t rank = row * samples() + (bucket + 1) * samples_each - 1;
    return {task.codec.encode(sorted_samples[rank]), position_of_sample(sample_order[rank])};
  }

  // Dealt items wait in the memory of the indices, as far as they fit.
  __device__ __forceinline__ void store(int64_t place, Item item) const {
    if constexpr (sizeof(Key) == 8) {
      task.indices[place] = item.key();
      positions[place] = item.position();
    } else {
      reinterpret_cast<int2*>(task.indices)[place] = make_int2(item.key(), item.position());
    }
  }

  __device__ __forceinline__ const Key* key_at(int64_t place) const {
    return reinterpret_cast<const Key*>(task.indices + place);
  }

  __device__ __forceinline__ const uint32_t* position_at(int64_t place) const {
    return sizeof(Key) == 8 ? positions + place
                            : reinterpret_cast<const uint32_t*>(task.indices + place) + 1;
  }
};

template <class Key>
__global__ void __launch_bounds__(kThreads)
    take_samples(const __grid_constant__ Buckets<Key> buckets, Key* samples) {
  const int64_t index = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  const int64_t row = quotient(index, buckets.samples());
  if (row >= buckets.task.rows || !is_wanted(buckets.task.only_if)) return;
  samples[index] = buckets.task.data[row * buckets.task.length +
                                     buckets.position_of_sample(index - row * buckets.samples())];
}

// The splitters are a binary tree whose levels lie one after the other. In their own order, the
// first steps of a search would all be in one bank.
template <class Key>
__global__ void __launch_bounds__(kThreads, 2)
    count_buckets(const __grid_constant__ Buckets<Key> buckets, int levels, uint32_t parts) {
  if (!is_wanted(buckets.task.only_if)) return;
  const SortTask<Key>& task = buckets.task;
  const int leaves = 1 << levels;
  SharedArena arena;
  Key* const tree_keys = arena.take<Key>(leaves);
  uint32_t* const tree_positions = arena.take<uint32_t>(leaves);
  uint32_t* const counts = arena.take<uint32_t>(0);
  const int64_t row = blockIdx.x / parts;
#pragma unroll 4
  for (int leaf = threadIdx.x; leaf < leaves; leaf += kThreads) {
    const PlacedKey<Key> splitter = buckets.splitter(row, leaf);
    const int node = (leaves + leaf + 1) >> __ffs(leaf + 1) & (leaves - 1);
    counts[leaf] = 0;
    if (leaf + 1 < leaves)
      tree_keys[node] = splitter.key(), tree_positions[node] = splitter.position();
  }
  __syncthreads();

  const Key* const bits = task.data + row * task.length;
  const auto length = static_cast<uint32_t>(task.length);
#pragma unroll 1
  for (uint32_t first = (blockIdx.x - row * parts) * kSearches * kThreads + threadIdx.x;
       first < length; first += parts * kSearches * kThreads) {
    Key keys[kSearches];
    uint32_t nodes[kSearches];
#pragma unroll
    for (int i = 0; i < kSearches; ++i)
      keys[i] = __ldg(bits + lesser(first + i * kThreads, length - 1));
#pragma unroll
    for (int i = 0; i < kSearches; ++i) keys[i] = task.codec.encode(keys[i]), nodes[i] = 1;
#pragma unroll 1
    for (int level = 0; level < levels; ++level) {
      Key splitters[kSearches];
      bool has_tie = false;
#pragma unroll
      for (int i = 0; i < kSearches; ++i) {
        splitters[i] = tree_keys[nodes[i]];
        has_tie |= splitters[i] == keys[i];
        nodes[i] = 2 * nodes[i] + (splitters[i] < keys[i]);
      }
      if (!has_tie) continue;
#pragma unroll
      for (int i = 0; i < kSearches; ++i)
        nodes[i] += splitters[i] == keys[i] && tree_positions[nodes[i] / 2] < first + i * kThreads;
    }
#pragma unroll
    for (int i = 0; i < kSearches; ++i) {
      if (first + i * kThreads >= length) break;
      atomicAdd(counts + nodes[i] - leaves, 1U);
      buckets.numbers[row * task.length + first + i * kThreads] = nodes[i] - leaves;
    }
  }
  __syncthreads();
  for (int bucket = threadIdx.x; bucket < buckets.per_row; bucket += kThreads) {
    if (counts[bucket] != 0)
      atomicAdd(buckets.ends + row * buckets.per_row + bucket, counts[bucket]);
  }
}

__global__ void __launch_bounds__(kThreads)
    find_starts(uint32_t* sizes, int per_row, int log_bundle, uint32_t* bundle_starts) {
  const int first = threadIdx.x * kMostBucketsPerThread;
  const int64_t row = int64_t{blockIdx.x} * per_row;
  uint32_t own[kMostBucketsPerThread];
  uint32_t total = 0;
#pragma unroll
  for (int i = 0; i < kMostBucketsPerThread; ++i)
    total += own[i] = first + i < per_row ? sizes[row + first + i] : 0;
  uint32_t start = Team::whole_block().sum_before(total);
  if (log_bundle != 0 && first < per_row && first % (1 << log_bundle) == 0)
    bundle_starts[row + (first >> log_bundle)] = start;
#pragma unroll
  for (int i = 0; i < kMostBucketsPerThread; start += own[i++]) {
    if (first + i < per_row) sizes[row + first + i] = start;
  }
}

template <class Key>
using KeyDealer = Dealer<PlacedKey<Key>, kDealtByThread<Key>>;

// In shared memory, an item's position is its bucket above its index in the tile.
template <class Key>
__global__ void __launch_bounds__(kThreads, 2)
    deal_keys(const __grid_constant__ Buckets<Key> buckets, uint32_t tiles, bool makes_bundles) {
  using Item = PlacedKey<Key>;
  constexpr int kOwn = kDealtByThread<Key>;
  if (!is_wanted(buckets.task.only_if)) return;
  const SortTask<Key>& task = buckets.task;
  const int64_t row = blockIdx.x / tiles;
  const uint32_t begin = (blockIdx.x - row * tiles) * kOwn * blockDim.x;
  const int64_t start = row * task.length;
  const auto count = static_cast<int>(lesser<int64_t>(task.length - begin, kOwn * blockDim.x));
  const bool takes_bundles = buckets.log_bundle != 0 && !makes_bundles;
  const Key* const bits = (takes_bundles ? buckets.bundled_keys : task.data) + start + begin;
  const uint16_t* const numbers =
      (takes_bundles ? buckets.bundled_numbers : buckets.numbers) + start + begin;
  const uint32_t* const positions = buckets.bundled_positions + start + begin;
  const auto index_of = [&](int i) { return static_cast<int>(threadIdx.x + i * blockDim.x); };
  Item items[kOwn];
#pragma unroll
  for (int i = 0; i < kOwn; ++i) {
    const int index = lesser(index_of(i), count - 1);
    items[i] = Item(__ldg(bits + index), __ldg(numbers + index) << 16 | index);
  }
  // The tile's positions are read in another order, when they are written.
  if (takes_bundles && threadIdx.x * kWarpSize < count)
    asm volatile("prefetch.global.L2 [%0];" ::"l"(positions + threadIdx.x * kWarpSize));
  const int shift = 16 + (makes_bundles ? buckets.log_bundle : 0);
  uint32_t* const ends =
      (makes_bundles ? buckets.bundle_ends : buckets.ends) + row * buckets.per_row;
  const KeyDealer<Key> dealer(((buckets.per_row - 1) >> (shift - 16)) + 1);
  __syncthreads();
  dealer.deal(
      items, count, [&](int i) { return index_of(i) < count; },
      [&](Item item) { return item.position() >> shift; },
      [&](int bucket, uint32_t size) { return atomicAdd(ends + bucket, size); },
      [&](uint32_t place, Item item) {
        const uint32_t index = item.position() & 0xffff;
        const uint32_t position = takes_bundles ? __ldg(positions + index) : begin + index;
        if (!makes_bundles)
          return buckets.store(start + place, {task.codec.encode(item.key()), position});
        buckets.bundled_keys[start + place] = item.key();
        buckets.bundled_positions[start + place] = position;
        buckets.bundled_numbers[start + place] = item.position() >> 16;
      });
}

template <class Key>
struct Bucket {
  const Buckets<Key>& buckets;
  int64_t start;
  uint32_t first_position;
  uint32_t last_position;

  __device__ Key bits_at(int index) const {
    return __ldg(buckets.key_at(start) + index * (8 / sizeof(Key)));
  }
  __device__ static Key key_of(Key key) { return key; }
  __device__ uint32_t position_at(int index) const {
    return __ldg(buckets.position_at(start) + index * (8 / sizeof(Key)));
  }
};

// For the few buckets in a million that the sample made too large.
template <class Key>
__device__ __noinline__ void sort_in_memory(const Buckets<Key>& buckets, int64_t row,
                                            uint32_t begin, uint32_t count) {
  const auto item_at = [&](int64_t index) {
    return PlacedKey<Key>(*buckets.key_at(row + begin + index),
                          *buckets.position_at(row + begin + index));
  };
  for_each_comparator(Team::whole_block(), count, [&](uint32_t low, uint32_t high) {
    const PlacedKey<Key> pair[] = {item_at(low), item_at(high)};
    if (pair[0] < pair[1]) return;
    buckets.store(row + begin + low, pair[1]);
    buckets.store(row + begin + high, pair[0]);
  });
  for (uint32_t index = threadIdx.x; index < count; index += blockDim.x) {
    const PlacedKey<Key> item = item_at(index);
    buckets.task.put(row, begin + index, item.key(), item.position());
  }
}

template <class Key>
__global__ void __launch_bounds__(kMaxBlockThreads)
    sort_buckets(const __grid_constant__ Buckets<Key> buckets) {
  if (!is_wanted(buckets.task.only_if)) return;
  const int64_t row = blockIdx.x / buckets.per_row;
  const auto bucket = static_cast<int>(blockIdx.x - row * buckets.per_row);
  const uint32_t begin = bucket == 0 ? 0 : buckets.ends[blockIdx.x - 1];
  const uint32_t count = buckets.ends[blockIdx.x] - begin;
  const PlacedKey<Key> below = buckets.splitter(row, greater(bucket - 1, 0));
  const PlacedKey<Key> last = buckets.splitter(row, bucket);
  const int64_t start = row * buckets.task.length;
  if (count == 0) return;
  if (count > buckets.capacity) return sort_in_memory(buckets, start, begin, count);
  const auto last_of_row = static_cast<uint32_t>(buckets.task.length - 1);
  const bool has_one_key = bucket > 0 && below.key() == last.key();
  Spread<Key>(buckets.capacity, count)
      .sort(Bucket<Key>{buckets, start + begin, has_one_key ? below.position() : 0,
                        has_one_key ? lesser(last.position(), last_of_row) : last_of_row},
            [&](uint32_t rank, PlacedKey<Key> item) {
              buckets.task.put(start, begin + rank, item.key(), item.position());
            });
}

template <class Key>
int64_t tree_bytes(int64_t buckets) {
  return ceil_pow2(buckets) * int64_t{sizeof(Key) + 2 * sizeof(uint32_t)};
}

// Small buckets sort faster, as a multiprocessor then has several. Large ones are dealt faster.
template <class Key>
int64_t count_per_row(const Context& context, int64_t length) {
  const auto with_threads = [&](int64_t threads) {
    return ceil_div(length * 2,
                    lesser(threads * Spread<Key>::kOwn, Spread<Key>::largest_capacity(context)));
  };
  if (with_threads(256) <= 256) return greater<int64_t>(with_threads(256), 8);
  return with_threads(with_threads(512) <= kMostBuckets ? 512 : 1024);
}

// The second deal's tile then has the buckets of one or two bundles, and writes one array.
template <class Key>
void make_room_for_bundles(Context& context, Buckets<Key>& buckets) {
  const int64_t count = buckets.task.rows * buckets.task.length;
  buckets.log_bundle = 7;
  buckets.bundle_ends = context.scratch<uint32_t>(buckets.task.rows * buckets.per_row);
  buckets.bundled_keys =
      buckets.task.values != nullptr ? buckets.task.values : context.scratch<Key>(count);
  buckets.bundled_positions = context.scratch<uint32_t>(count);
  buckets.bundled_numbers = context.scratch<uint16_t>(count);
}

template <class Key>
void sort_samples(Context& context, DType dtype, bool is_descending, Buckets<Key>& buckets) {
  const int64_t rows = buckets.task.rows;
  const int64_t length = buckets.samples();
  Key* const samples = context.scratch<Key>(2 * rows * length);
  auto* const order = context.scratch<int64_t>(rows * length);
  launch(context, take_samples<Key>, {ceil_div(rows * length, kThreads), kThreads}, buckets,
         samples);
  const SortProblem problem{
      {.plan = {.length = length, .slices = rows}, .data = samples, .dtype = dtype},
      is_descending,
      samples + rows * length,
      order,
      buckets.task.only_if};
  if (!sort_by_spreading(context, problem)) sort_by_buckets(context, problem);
  buckets.sorted_samples = samples + rows * length;
  buckets.sample_order = order;
}

}  // namespace

bool sort_by_buckets(Context& context, const SortProblem& problem) {
  return with_wide_key_type(problem.input.dtype, [&](auto key) {
    using Key = decltype(key);
    const SortTask<Key> task(problem);
    const int64_t per_row = count_per_row<Key>(context, task.length);
    const int deal_threads =
        KeyDealer<Key>::shared_bytes(per_row, kThreads) > dynamic_shared_limit(context)
            ? kThreads / 2
            : kThreads;
    if (per_row > deal_threads * kMostBucketsPerThread ||
        tree_bytes<Key>(per_row) > dynamic_shared_limit(context))
      return false;
    Buckets<Key> buckets{task};
    buckets.per_row = static_cast<int>(per_row);
    buckets.capacity = static_cast<int>(ceil_div(task.length * 2, per_row));
    // With 32 samples each, four buckets in a million are over twice the mean.
    buckets.samples_each = std::clamp(buckets.capacity / 80, 1, 32);
    buckets.salt = process_salt();
    buckets.sample_step = (static_cast<uint64_t>(task.length) << 32) / buckets.samples();
    buckets.ends = zeroed_scratch<uint32_t>(context, task.rows * per_row);
    buckets.numbers = context.scratch<uint16_t>(task.rows * task.length);
    if (sizeof(Key) == 8) buckets.positions = context.scratch<uint32_t>(task.rows * task.length);
    sort_samples(context, problem.input.dtype, problem.is_descending, buckets);

    // Each block builds the tree, so there are few where that is large.
    const int64_t parts =
        lesser(ceil_div(task.length, kSearches * kThreads),
               ceil_div((per_row <= 256 ? 8 : 2) * context.device.multiprocessors, task.rows));
    launch(context, count_buckets<Key>, {task.rows * parts, kThreads, tree_bytes<Key>(per_row)},
           buckets, ceil_log2(per_row), static_cast<uint32_t>(parts));
    if (per_row > kMostDealtAtOnce) make_room_for_bundles(context, buckets);
    launch(context, find_starts, {task.rows, kThreads}, buckets.ends, buckets.per_row,
           buckets.log_bundle, buckets.bundle_ends);
    const auto deal = [&](int64_t into, int threads, bool makes_bundles) {
      const int64_t tiles = ceil_div(task.length, kDealtByThread<Key> * threads);
      launch(context, deal_keys<Key>,
             {task.rows * tiles, threads, KeyDealer<Key>::shared_bytes(into, threads)}, buckets,
             static_cast<uint32_t>(tiles), makes_bundles);
    };
    if (buckets.log_bundle != 0)
      deal(ceil_div(per_row, 1 << buckets.log_bundle), deal_threads, true);
    deal(per_row, deal_threads, false);
    launch(context, sort_buckets<Key>,
           {task.rows * per_row,
            threads_for_row(context, task.rows * per_row, buckets.capacity, Spread<Key>::kOwn),
            Spread<Key>::shared_bytes(buckets.capacity)},
           buckets);
    return true;
  });
}

}  // namespace thops::cuda
