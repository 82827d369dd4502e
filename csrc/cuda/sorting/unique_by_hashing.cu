// Few distinct values. Each block tallies its part in a table in shared memory, and adds that to
// one in global memory. Every search is short: a key that finds no place in the first table goes to
// the second, and one that finds none there leaves the work to the sort.
#include "core/primitives/key_hash.h"
#include "cuda/primitives/team.cuh"
#include "cuda/runtime/launch.cuh"
#include "cuda/sorting/strategies.h"

namespace thops::cuda {
namespace {

constexpr int kThreads = kMaxBlockThreads;
constexpr uint32_t kMostDistinct = 1 << 14;
constexpr uint32_t kFarSlots = 4 * kMostDistinct;
constexpr uint32_t kNoSlot = UINT32_MAX;

// atomicCAS takes no other name for 64 bits.
template <class Key>
using Tag = std::conditional_t<sizeof(Key) == 8, unsigned long long, uint32_t>;

// All zeros is an empty table. The key 0 therefore has a slot of its own, after the others.
template <bool Claims, int MostProbes, class Word>
__device__ __forceinline__ uint32_t find_slot(Word* keys, uint32_t slots, Word key, uint32_t salt) {
  if (key == 0) return slots;
  uint32_t hash = hash_key(key, salt);
#pragma unroll 1
  for (int probe = 0; probe < MostProbes; ++probe, hash = next_probe(hash)) {
    const uint32_t slot = scale_hash(hash, slots);
    Word holder = keys[slot];
    if (holder == key) return slot;
    if (!Claims || holder != 0) continue;
    holder = atomicCAS(keys + slot, Word{0}, key);
    if (holder == key || holder == 0) return slot;
  }
  return kNoSlot;
}

constexpr int kNearProbes = 16;
constexpr int kFarProbes = 32;

template <class Key>
struct Distinct {
  Tag<Key> keys[kFarSlots + 1];
  uint32_t counts[kFarSlots + 1];
  uint32_t marks[kFarSlots + 1];  // the complement of the first position, and then the rank
  uint32_t has_overflowed;
  uint32_t count;
  uint32_t slots_met[kMostDistinct];
  Key keys_met[kMostDistinct];
};

template <class Key>
struct Hashing {
  UniqueProblem problem;
  KeyCodec<Key> codec;
  uint32_t salt;
  Distinct<Key>* distinct;

  __device__ const Key* elements() const { return static_cast<const Key*>(problem.data); }

  __device__ __forceinline__ Tag<Key> tag_of(Key bits) const {
    return static_cast<std::make_unsigned_t<Key>>(codec.encode(bits));
  }

  // Calls visit(key, position) for the thread's share, as long as it `goes_on`. The next elements
  // are on their way meanwhile.
  template <class Visit>
  __device__ __forceinline__ void for_each_key(const bool& goes_on, Visit visit) const {
    constexpr int kInFlight = 8;
    const int64_t step = int64_t{gridDim.x} * kInFlight * kThreads;
    Key bits[kInFlight];
    const auto fetch = [&](int64_t first) {
#pragma unroll
      for (int i = 0; i < kInFlight; ++i)
        bits[i] = __ldg(elements() + lesser(first + i * kThreads, problem.length - 1));
    };
    int64_t first = blockIdx.x * kInFlight * kThreads + threadIdx.x;
    fetch(first);
#pragma unroll 1
    for (; __any_sync(kAllLanes, first < problem.length) && __all_sync(kAllLanes, goes_on);
         first += step) {
      Tag<Key> keys[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) keys[i] = tag_of(bits[i]);
      fetch(first + step);
      const auto left = static_cast<int>(lesser(problem.length - first, step));
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        if (i * kThreads < left) visit(keys[i], static_cast<uint32_t>(first) + i * kThreads);
        // Lanes whose searches parted would otherwise go on apart.
        __syncwarp();
      }
    }
  }

  __device__ __forceinline__ bool has_failed() const {
    return !is_wanted(problem.only_if) || distinct->has_overflowed != 0;
  }

  // Returns whether there is any point in adding more.
  __device__ __noinline__ bool add(Tag<Key> key, uint32_t count, uint32_t mark) const {
    volatile uint32_t& has_overflowed = distinct->has_overflowed;
    const uint32_t slot = find_slot<true, kFarProbes>(distinct->keys, kFarSlots, key, salt);
    if (slot != kNoSlot) {
      if (distinct->marks[slot] < mark) atomicMax(distinct->marks + slot, mark);
      if (atomicAdd(distinct->counts + slot, count) != 0) return true;
      const uint32_t number = atomicAdd(&distinct->count, 1U);
      if (number < kMostDistinct) {
        distinct->slots_met[number] = slot;
        distinct->keys_met[number] = static_cast<Key>(key);
        return true;
      }
    }
    has_overflowed = 1;
    return false;
  }

  __device__ __noinline__ uint32_t far_rank(Tag<Key> key) const {
    return distinct->marks[find_slot<false, kFarProbes>(distinct->keys, kFarSlots, key, salt)];
  }
};

// With few enough values for the table, a tenth of a sample or more are repeats. All blocks take
// the same sample, and leave its keys in their tables.
template <class Key>
__device__ __forceinline__ bool has_many_values(const Hashing<Key>& hashing, Tag<Key>* keys,
                                                uint32_t slots) {
  constexpr int kEach = kMostDistinct / 4 / kThreads;
  Key bits[kEach];
#pragma unroll
  for (int i = 0; i < kEach; ++i)
    bits[i] = hashing.elements()[sample_position(threadIdx.x * kEach + i, hashing.problem.length)];
#pragma unroll
  for (const Key each : bits)
    find_slot<true, kNearProbes>(keys, slots, hashing.tag_of(each), hashing.salt);
  __syncthreads();
  uint32_t taken = 0;
  for (uint32_t slot = threadIdx.x; slot < slots; slot += kThreads) taken += keys[slot] != 0;
  return Team::whole_block().sum(taken) > kEach * kThreads * 9 / 10;
}

template <class Key>
__global__ void __launch_bounds__(kThreads, 1)
    tally_keys(const __grid_constant__ Hashing<Key> hashing, uint32_t slots) {
  if (!is_wanted(hashing.problem.only_if)) return;
  SharedArena arena;
  Tag<Key>* const keys = arena.take<Tag<Key>>(slots + 1);
  uint32_t* const counts = arena.take<uint32_t>(slots + 1);
  uint32_t* const marks = arena.take<uint32_t>(0);
  for (uint32_t slot = threadIdx.x; slot <= slots; slot += kThreads)
    keys[slot] = counts[slot] = marks[slot] = 0;
  __syncthreads();
  bool goes_on = sizeof(Key) == 1 || !has_many_values(hashing, keys, slots);
  hashing.for_each_key(goes_on, [&](Tag<Key> key, uint32_t position) {
    const uint32_t slot = find_slot<true, kNearProbes>(keys, slots, key, hashing.salt);
    if (slot == kNoSlot) return void(goes_on = goes_on && hashing.add(key, 1, ~position));
    const uint32_t mark = marks[slot];
    atomicAdd(counts + slot, 1U);
    if (mark < ~position) atomicMax(marks + slot, ~position);
  });
  const volatile uint32_t& has_overflowed = hashing.distinct->has_overflowed;
  if (__syncthreads_or(!goes_on || (threadIdx.x == 0 && has_overflowed != 0))) {
    if (threadIdx.x == 0) hashing.distinct->has_overflowed = 1;
    return;
  }
  // Blocks start at different slots, so that they do not queue for one key.
  for (uint32_t i = threadIdx.x; i <= slots && goes_on; i += kThreads) {
    const uint32_t slot = (i + blockIdx.x * 97) % (slots + 1);
    if (counts[slot] != 0) goes_on = hashing.add(keys[slot], counts[slot], marks[slot]);
  }
}

// A warp counts the keys below one.
template <class Key>
__global__ void __launch_bounds__(kThreads)
    rank_keys(const __grid_constant__ Hashing<Key> hashing) {
  Distinct<Key>& distinct = *hashing.distinct;
  const Team warp(ceil_log2(kWarpSize));
  const uint32_t count = distinct.count;
  const uint32_t number = warp.number * gridDim.x + blockIdx.x;
  if (hashing.has_failed() || number >= count) return;
  const Key key = distinct.keys_met[number];
  uint32_t rank = 0;
#pragma unroll 8
  for (uint32_t i = warp.rank; i < count; i += kWarpSize)
    rank += __ldg(distinct.keys_met + i) < key;
  rank = warp.sum(rank);
  if (warp.rank != 0) return;
  const uint32_t slot = distinct.slots_met[number];
  const uint32_t first = ~distinct.marks[slot];
  hashing.problem.put(rank, hashing.codec.bits_of(key, [&] { return hashing.elements()[first]; }),
                      first, distinct.counts[slot]);
  distinct.marks[slot] = rank;
  if (number == 0) *hashing.problem.found = count;
}

// Each block first copies the ranks to a table in shared memory, as far as they fit.
template <class Key>
__global__ void __launch_bounds__(kThreads, 1)
    look_up_ranks(const __grid_constant__ Hashing<Key> hashing, uint32_t slots) {
  if (hashing.has_failed()) return;
  const Distinct<Key>& distinct = *hashing.distinct;
  SharedArena arena;
  Tag<Key>* const keys = arena.take<Tag<Key>>(slots);
  uint16_t* const ranks = arena.take<uint16_t>(0);
  for (uint32_t slot = threadIdx.x; slot < slots; slot += kThreads) keys[slot] = 0;
  __syncthreads();
  for (uint32_t number = threadIdx.x; number < distinct.count; number += kThreads) {
    const uint32_t far = distinct.slots_met[number];
    const uint32_t slot =
        find_slot<true, kNearProbes>(keys, slots, distinct.keys[far], hashing.salt);
    if (slot != kNoSlot) ranks[slot] = static_cast<uint16_t>(distinct.marks[far]);
  }
  __syncthreads();
  hashing.for_each_key(true, [&](Tag<Key> key, uint32_t position) {
    const uint32_t slot = find_slot<false, kNearProbes>(keys, slots, key, hashing.salt);
    hashing.problem.inverse[position] = slot == kNoSlot ? hashing.far_rank(key) : ranks[slot];
  });
}

}  // namespace

const uint32_t* unique_by_hashing(Context& context, const UniqueProblem& problem) {
  return with_key_type(problem.dtype, [&](auto key) {
    using Key = decltype(key);
    const int64_t blocks =
        lesser<int64_t>(ceil_div(problem.length, 8 * kThreads), context.device.multiprocessors);
    const Hashing<Key> hashing{problem, KeyCodec<Key>(problem.dtype), process_salt(),
                               zeroed_scratch<Distinct<Key>>(context, 1)};
    const int64_t most = lesser<int64_t>(problem.length, sizeof(Key) == 1 ? 256 : kMostDistinct);
    const auto with_near_table = [&](auto kernel, int64_t slot_bytes) {
      const int64_t room = lesser(dynamic_shared_limit(context) / slot_bytes, 8 * most + 8) / 8 * 8;
      launch(context, kernel, {blocks, kThreads, room * slot_bytes}, hashing,
             static_cast<uint32_t>(room - 1));
    };
    with_near_table(tally_keys<Key>, sizeof(Tag<Key>) + 2 * sizeof(uint32_t));
    launch(context, rank_keys<Key>, {ceil_div(most * kWarpSize, kThreads), kThreads}, hashing);
    if (problem.inverse != nullptr)
      with_near_table(look_up_ranks<Key>, sizeof(Tag<Key>) + sizeof(uint16_t));
    return static_cast<const uint32_t*>(&hashing.distinct->has_overflowed);
  });
}

}  // namespace thops::cuda
