// Few distinct values. Each block tallies its part in a table in shared memory, and adds that to
// one in global memory. Every search is short: a key that finds no place in the first table goes to
// the second, and one that finds none there leaves the work to the sort.
#include "core/primitives/key_hash.h"
#include "cuda/primitives/slices/rows.cuh"
#include "cuda/primitives/team.cuh"
#include "cuda/sorting/strategies.h"

namespace thops::cuda {
namespace {

constexpr int kThreads = 512;
constexpr int kLogNearSlots = 12;
constexpr int kLogSlots = 17;
constexpr uint32_t kMostDistinct = 1 << 14;
constexpr uint32_t kNoSlot = UINT32_MAX;
// Blocks look this often whether the table has overflowed.
constexpr int kBatchBytes = 4 * 16 * kThreads;

// atomicCAS takes no other name for 64 bits.
template <class Key>
using Tag = std::conditional_t<sizeof(Key) == 8, unsigned long long, uint32_t>;

// All zeros is an empty table. The key 0 therefore has a slot of its own, after the others.
template <class Key, int LogSlots, int MostProbes>
struct Table {
  static constexpr uint32_t kSlots = 1 << LogSlots;

  Tag<Key> keys[kSlots + 1];
  uint32_t counts[kSlots + 1];
  uint32_t marks[kSlots + 1];  // the complement of the first position, and then the rank

  template <bool Claims>
  __device__ __forceinline__ uint32_t find(Tag<Key> key, uint32_t salt) {
    if (key == 0) return kSlots;
    uint32_t hash = hash_key(key, salt);
#pragma unroll 1
    for (int probe = 0; probe < MostProbes; ++probe, hash = next_probe(hash)) {
      const uint32_t slot = hash >> (32 - LogSlots);
      Tag<Key> holder = keys[slot];
      if (Claims && holder == 0) holder = atomicCAS(keys + slot, Tag<Key>{0}, key);
      if (holder == key || holder == 0) return slot;
    }
    return kNoSlot;
  }
};

template <class Key>
using NearTable = Table<Key, kLogNearSlots - (sizeof(Key) == 8), 8>;

template <class Key>
struct Distinct {
  Table<Key, kLogSlots, 32> table;
  uint32_t has_overflowed;
  uint32_t count;
  uint32_t slots[kMostDistinct];  // in the order in which they were met, as are the keys
  Key keys[kMostDistinct];
};

template <class Key>
struct Hashing {
  UniqueProblem problem;
  KeyCodec<Key> codec;
  uint32_t salt;
  int64_t per_block;
  Distinct<Key>* distinct;

  __device__ const Key* elements() const { return static_cast<const Key*>(problem.data); }

  __device__ __forceinline__ Tag<Key> tag_of(Key bits) const {
    return static_cast<std::make_unsigned_t<Key>>(codec.encode(bits));
  }

  __device__ __noinline__ void add(Tag<Key> key, uint32_t count, uint32_t mark) const {
    const uint32_t slot = distinct->table.template find<true>(key, salt);
    if (slot == kNoSlot) return void(distinct->has_overflowed = 1);
    if (distinct->table.marks[slot] < mark) atomicMax(distinct->table.marks + slot, mark);
    if (atomicAdd(distinct->table.counts + slot, count) != 0) return;
    const uint32_t number = atomicAdd(&distinct->count, 1U);
    if (number >= kMostDistinct) return void(distinct->has_overflowed = 1);
    distinct->slots[number] = slot;
    distinct->keys[number] = static_cast<Key>(key);
  }
};

template <class Key>
__global__ void __launch_bounds__(kThreads)
    tally_keys(const __grid_constant__ Hashing<Key> hashing) {
  NearTable<Key>& near = *SharedArena().take<NearTable<Key>>(0);
  for (uint32_t slot = threadIdx.x; slot <= near.kSlots; slot += kThreads)
    near.keys[slot] = near.counts[slot] = near.marks[slot] = 0;
  const volatile uint32_t& has_overflowed = hashing.distinct->has_overflowed;
  const int64_t end = lesser((blockIdx.x + 1) * hashing.per_block, hashing.problem.length);
  // A short first batch lets the blocks give up soon where most values are distinct.
  int64_t batch = 2 * kThreads;
  for (int64_t begin = blockIdx.x * hashing.per_block;;
       begin += batch, batch = lesser<int64_t>(4 * batch, kBatchBytes / sizeof(Key))) {
    if (__syncthreads_or(threadIdx.x == 0 && has_overflowed != 0)) return;
    if (begin >= end) break;
    for_each_element(hashing.elements() + begin, static_cast<uint32_t>(lesser(end - begin, batch)),
                     [&](Key bits, uint32_t index) {
                       const Tag<Key> key = hashing.tag_of(bits);
                       const uint32_t mark = ~static_cast<uint32_t>(begin + index);
                       const uint32_t slot = near.template find<true>(key, hashing.salt);
                       if (slot == kNoSlot) {
                         if (has_overflowed == 0) hashing.add(key, 1, mark);
                         return;
                       }
                       atomicAdd(near.counts + slot, 1U);
                       if (near.marks[slot] < mark) atomicMax(near.marks + slot, mark);
                     });
  }
  for (uint32_t slot = threadIdx.x; slot <= near.kSlots; slot += kThreads) {
    if (near.counts[slot] != 0) hashing.add(near.keys[slot], near.counts[slot], near.marks[slot]);
  }
}

// A warp counts the keys below one.
template <class Key>
__global__ void __launch_bounds__(kThreads)
    rank_keys(const __grid_constant__ Hashing<Key> hashing) {
  Distinct<Key>& distinct = *hashing.distinct;
  const Team warp(ceil_log2(kWarpSize));
  const uint32_t count = distinct.count;
  const uint32_t number = blockIdx.x * (kThreads / kWarpSize) + warp.number;
  if (distinct.has_overflowed != 0 || number >= count) return;
  const Key key = distinct.keys[number];
  uint32_t rank = 0;
#pragma unroll 4
  for (uint32_t i = warp.rank; i < count; i += kWarpSize) rank += distinct.keys[i] < key;
  rank = warp.sum(rank);
  if (warp.rank != 0) return;
  const uint32_t slot = distinct.slots[number];
  const uint32_t first = ~distinct.table.marks[slot];
  hashing.problem.put(rank, hashing.codec.bits_of(key, [&] { return hashing.elements()[first]; }),
                      first, distinct.table.counts[slot]);
  distinct.table.marks[slot] = rank;
  if (number == 0) *hashing.problem.found = count;
}

constexpr int kLookups = 8;

template <class Key>
__global__ void __launch_bounds__(kThreads)
    look_up_ranks(const __grid_constant__ Hashing<Key> hashing) {
  if (hashing.distinct->has_overflowed != 0) return;
  auto& table = hashing.distinct->table;
  const int64_t length = hashing.problem.length;
  const int64_t first = int64_t{blockIdx.x} * kLookups * kThreads + threadIdx.x;
  Key bits[kLookups];
  uint32_t ranks[kLookups];
#pragma unroll
  for (int i = 0; i < kLookups; ++i)
    bits[i] = __ldcs(hashing.elements() + lesser(first + i * kThreads, length - 1));
#pragma unroll
  for (int i = 0; i < kLookups; ++i)
    ranks[i] = table.marks[table.template find<false>(hashing.tag_of(bits[i]), hashing.salt)];
#pragma unroll
  for (int i = 0; i < kLookups; ++i) {
    if (first + i * kThreads < length) hashing.problem.inverse[first + i * kThreads] = ranks[i];
  }
}

}  // namespace

const uint32_t* unique_by_hashing(Context& context, const UniqueProblem& problem) {
  return with_key_type(problem.dtype, [&](auto key) {
    using Key = decltype(key);
    const int64_t per_block =
        round_up(greater<int64_t>(ceil_div(problem.length, resident_threads(context) / kThreads),
                                  16 * kThreads),
                 kThreads);
    const Hashing<Key> hashing{problem, KeyCodec<Key>(problem.dtype), process_salt(), per_block,
                               zeroed_scratch<Distinct<Key>>(context, 1)};
    launch(context, tally_keys<Key>,
           {ceil_div(problem.length, per_block), kThreads, sizeof(NearTable<Key>)}, hashing);
    const int64_t most = lesser<int64_t>(problem.length, sizeof(Key) == 1 ? 256 : kMostDistinct);
    launch(context, rank_keys<Key>, {ceil_div(most * kWarpSize, kThreads), kThreads}, hashing);
    if (problem.inverse != nullptr)
      launch(context, look_up_ranks<Key>, {ceil_div(problem.length, kLookups * kThreads), kThreads},
             hashing);
    return static_cast<const uint32_t*>(&hashing.distinct->has_overflowed);
  });
}

}  // namespace thops::cuda
