// Rows that fit in a block, which sorts one by its bytes from the lowest up. The keys stay in
// registers, and change places through shared memory.
#include "cuda/primitives/sort/count_in_order.cuh"
#include "cuda/runtime/launch.cuh"
#include "cuda/sorting/strategies.h"

namespace thops::cuda {
namespace {

constexpr int kOwn = 16;
constexpr int kDigitsPerLane = kRadixDigits / kWarpSize;

template <class Key>
constexpr int kMostThreads = sizeof(Key) == 8 ? 512 : kMaxBlockThreads;

// From how many of each digit every warp has, to how many the warps before it have, and to where
// the digit starts. Includes barriers.
__device__ __forceinline__ void add_up_counts(uint32_t* by_warp, uint32_t* starts) {
  __syncthreads();
  for (int digit = threadIdx.x; digit < kRadixDigits; digit += blockDim.x) {
    uint32_t total = 0;
#pragma unroll 4
    for (int warp = 0; warp < blockDim.x / kWarpSize; ++warp) {
      const uint32_t count = by_warp[warp * kRadixDigits + digit];
      by_warp[warp * kRadixDigits + digit] = total;
      total += count;
    }
    starts[digit] = total;
  }
  __syncthreads();
  if (threadIdx.x < kWarpSize) {
    uint32_t* own = starts + threadIdx.x * kDigitsPerLane;
    uint32_t counts[kDigitsPerLane];
    uint32_t total = 0;
#pragma unroll
    for (int i = 0; i < kDigitsPerLane; ++i) total += counts[i] = own[i];
    uint32_t start = Team(ceil_log2(kWarpSize)).sum_before(total);
#pragma unroll
    for (int i = 0; i < kDigitsPerLane; start += counts[i++]) own[i] = start;
  }
  __syncthreads();
}

template <class Key>
__global__ void __launch_bounds__(kMostThreads<Key>)
    sort_in_blocks(const __grid_constant__ SortTask<Key> task, int rounds) {
  using Word = std::make_unsigned_t<WideKey<Key>>;
  SharedArena arena;
  uint32_t* starts = arena.take<uint32_t>(kRadixDigits);
  uint32_t* by_warp = arena.take<uint32_t>(blockDim.x / kWarpSize * kRadixDigits);
  Word* staged_keys = arena.take<Word>(blockDim.x * rounds);
  uint16_t* staged_positions = arena.take<uint16_t>(0);
  const auto length = static_cast<uint32_t>(task.length);
  const int64_t row = blockIdx.x * task.length;
  const int lane = threadIdx.x % kWarpSize;
  uint32_t* of_warp = by_warp + threadIdx.x / kWarpSize * kRadixDigits;
  const uint32_t first = (threadIdx.x - lane) * rounds + lane;

  Word keys[kOwn];
  uint32_t marks[kOwn];  // a key's position, and above that its turn among its warp's like digits
#pragma unroll
  for (int i = 0; i < kOwn; ++i)
    keys[i] = task.data[row + lesser(first + i * kWarpSize, length - 1)];
  const Word leader = key_ordinal(task.codec.encode(task.data[row]));
  Word differences = 0;
#pragma unroll
  for (int i = 0; i < kOwn; ++i) {
    marks[i] = first + i * kWarpSize;
    keys[i] = key_ordinal(task.codec.encode(static_cast<Key>(keys[i])));
    differences |= keys[i] ^ leader;
    // Those past the end stay last.
    if (marks[i] >= length) keys[i] = ~Word{0};
  }

#pragma unroll 1
  for (int shift = 0; shift < 8 * sizeof(Key); shift += 8) {
    const auto digit_of = [&](Word key) {
      return static_cast<uint32_t>(key >> shift) % kRadixDigits;
    };
#pragma unroll
    for (int i = 0; i < kDigitsPerLane; ++i) of_warp[lane + i * kWarpSize] = 0;
    if (!__syncthreads_or(digit_of(differences) != 0)) continue;
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
      if (i < rounds) marks[i] |= count_in_order(of_warp, digit_of(keys[i])) << 16;
    }
    add_up_counts(by_warp, starts);
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
      if (i >= rounds) break;
      const uint32_t place =
          starts[digit_of(keys[i])] + of_warp[digit_of(keys[i])] + (marks[i] >> 16);
      staged_keys[place] = keys[i];
      staged_positions[place] = static_cast<uint16_t>(marks[i]);
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
      if (i >= rounds) break;
      keys[i] = staged_keys[first + i * kWarpSize];
      marks[i] = staged_positions[first + i * kWarpSize];
    }
  }
#pragma unroll
  for (int i = 0; i < kOwn; ++i) {
    const uint32_t rank = first + i * kWarpSize;
    if (i < rounds && rank < length) task.put(row, rank, key_at_ordinal<Key>(keys[i]), marks[i]);
  }
}

}  // namespace

bool sort_by_blocks(Context& context, const SortProblem& problem) {
  return with_key_type(problem.input.dtype, [&](auto key) {
    using Key = decltype(key);
    const SortTask<Key> task(problem);
    // Where rows are few, more threads shorten the wait.
    const int64_t spare =
        lesser<int64_t>(resident_threads(context) / 4 / task.rows, task.length / 4);
    const int64_t threads = round_up(
        greater(ceil_div(task.length, kOwn), lesser<int64_t>(spare, kMostThreads<Key> / 2)),
        kWarpSize);
    const int64_t rounds = ceil_div(task.length, threads);
    const int64_t shared_bytes =
        shared_bytes_for<uint32_t>((1 + threads / kWarpSize) * kRadixDigits) +
        threads * rounds * int64_t{sizeof(WideKey<Key>) + sizeof(uint16_t)};
    if (threads > kMostThreads<Key> || shared_bytes > dynamic_shared_limit(context)) return false;
    launch(context, sort_in_blocks<Key>, {task.rows, static_cast<int>(threads), shared_bytes}, task,
           static_cast<int>(rounds));
    return true;
  });
}

}  // namespace thops::cuda
