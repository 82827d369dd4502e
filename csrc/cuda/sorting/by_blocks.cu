// Rows of 1- or 2-byte keys that fit in a block, which sorts one by its bytes from the lowest up. A
// key shares a word with its position. Words stay in registers, and change places through shared
// memory.
#include "cuda/primitives/bits.cuh"
#include "cuda/primitives/sort/count_in_order.cuh"
#include "cuda/runtime/launch.cuh"
#include "cuda/sorting/strategies.h"

namespace thops::cuda {
namespace {

constexpr int kOwn = 16;
constexpr int kDigitsPerLane = kRadixDigits / kWarpSize;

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
__global__ void __launch_bounds__(kMaxBlockThreads)
    sort_in_blocks(const __grid_constant__ SortTask<Key> task, int rounds) {
  SharedArena arena;
  uint32_t* starts = arena.take<uint32_t>(kRadixDigits);
  uint32_t* by_warp = arena.take<uint32_t>(blockDim.x / kWarpSize * kRadixDigits);
  uint32_t* staged = arena.take<uint32_t>(0);
  const auto length = static_cast<uint32_t>(task.length);
  const int64_t row = blockIdx.x * task.length;
  const int lane = threadIdx.x % kWarpSize;
  uint32_t* of_warp = by_warp + threadIdx.x / kWarpSize * kRadixDigits;
  uint32_t first = (threadIdx.x - lane) * rounds + lane;

  uint32_t words[kOwn];
#pragma unroll
  for (int i = 0; i < kOwn; ++i)
    words[i] = task.data[row + lesser(first + i * kWarpSize, length - 1)];
#pragma unroll
  for (int i = 0; i < kOwn; ++i) {
    const uint32_t position = first + i * kWarpSize;
    const uint32_t ordinal = key_ordinal(task.codec.encode(static_cast<Key>(words[i])));
    // Those past the end stay last.
    words[i] = position < length ? ordinal << 16 | position : UINT32_MAX;
  }

#pragma unroll 1
  for (int shift = 16; shift < 16 + 8 * sizeof(Key); shift += 8) {
    const auto digit_at = [&](int i) { return (words[i] >> shift) % kRadixDigits; };
#pragma unroll
    for (int i = 0; i < kDigitsPerLane; ++i) of_warp[lane + i * kWarpSize] = 0;
    __syncwarp();
    uint32_t turns[kOwn];
#pragma unroll
    for (int i = 0; i < kOwn && i < rounds; ++i) turns[i] = count_in_order(of_warp, digit_at(i));
    add_up_counts(by_warp, starts);
    // Otherwise the compiler keeps each digit and its address, and runs out of registers.
#pragma unroll
    for (uint32_t& word : words) make_opaque(word);
#pragma unroll
    for (int i = 0; i < kOwn && i < rounds; ++i)
      staged[starts[digit_at(i)] + of_warp[digit_at(i)] + turns[i]] = words[i];
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kOwn && i < rounds; ++i) words[i] = staged[first + i * kWarpSize];
  }
  make_opaque(first);
#pragma unroll
  for (int i = 0; i < kOwn && i < rounds; ++i) {
    const uint32_t rank = first + i * kWarpSize;
    if (rank < length) task.put(row, rank, key_at_ordinal<Key>(words[i] >> 16), words[i] & 0xffff);
  }
}

template <class Key>
bool sort_words(Context& context, const SortTask<Key>& task) {
  const int threads = threads_for_row(context, task.rows, task.length, kOwn);
  const int64_t rounds = ceil_div(task.length, threads);
  const int64_t shared_bytes =
      shared_bytes_for<uint32_t>((1 + threads / kWarpSize) * kRadixDigits + threads * rounds);
  if (rounds > kOwn || shared_bytes > dynamic_shared_limit(context)) return false;
  launch(context, sort_in_blocks<Key>, {task.rows, threads, shared_bytes}, task,
         static_cast<int>(rounds));
  return true;
}

}  // namespace

bool sort_by_blocks(Context& context, const SortProblem& problem) {
  return width_of(problem.input.dtype) == 1 ? sort_words(context, SortTask<int8_t>(problem))
                                            : sort_words(context, SortTask<int16_t>(problem));
}

}  // namespace thops::cuda
