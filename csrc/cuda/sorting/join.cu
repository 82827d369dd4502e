// Turns rows into words that are in their order. Coordinates and labels mostly have small ranges. A
// column then gets only the bits that its range needs, and a whole row fits a word.
#include "cuda/primitives/team.cuh"
#include "cuda/runtime/kernels.h"
#include "cuda/runtime/launch.cuh"
#include "cuda/sorting/strategies.h"

namespace thops::cuda {
namespace {

constexpr int kThreads = 512;

// Of a column's ordinals, in zeroed memory. Atomics take no other name for 64 bits.
struct Range {
  unsigned long long complement_of_lowest;
  unsigned long long highest;

  __device__ void take(Range other) {
    if (other.complement_of_lowest > complement_of_lowest)
      atomicMax(&complement_of_lowest, other.complement_of_lowest);
    if (other.highest > highest) atomicMax(&highest, other.highest);
  }
};

// The threads that work are a multiple of the columns, so each keeps to one.
template <class Key>
__global__ void __launch_bounds__(kThreads)
    find_ranges(const __grid_constant__ JoinProblem problem, KeyCodec<Key> codec, Range* ranges) {
  __shared__ Range of_block[kMostPackedColumns];
  const auto columns = static_cast<int>(problem.columns);
  if (threadIdx.x < columns) of_block[threadIdx.x] = {};
  __syncthreads();
  const int working = kThreads / columns * columns;
  if (threadIdx.x < working) {
    Key low = kMaxKey<Key>;
    Key high = kMinKey<Key>;
#pragma unroll 8
    for (int64_t index = blockIdx.x * working + threadIdx.x; index < problem.rows * columns;
         index += gridDim.x * working) {
      const Key key = codec.encode(__ldg(static_cast<const Key*>(problem.data) + index));
      low = lesser(low, key), high = greater(high, key);
    }
    of_block[threadIdx.x % columns].take({~uint64_t{key_ordinal(low)}, key_ordinal(high)});
  }
  __syncthreads();
  if (threadIdx.x < columns) ranges[threadIdx.x].take(of_block[threadIdx.x]);
}

template <class Key>
__global__ void __launch_bounds__(kThreads) pack_rows(const __grid_constant__ JoinProblem problem,
                                                      KeyCodec<Key> codec, const Range* ranges) {
  __shared__ uint64_t lowest[kMostPackedColumns];
  __shared__ int widths[kMostPackedColumns];
  const auto columns = static_cast<int>(problem.columns);
  int width = 0;
  if (threadIdx.x < columns) {
    lowest[threadIdx.x] = ~ranges[threadIdx.x].complement_of_lowest;
    widths[threadIdx.x] = width =
        bit_width(uint64_t{ranges[threadIdx.x].highest - lowest[threadIdx.x]});
  }
  const bool is_too_wide = Team::whole_block().sum(width) > 64;
  if (blockIdx.x == 0 && threadIdx.x == 0) *problem.is_too_wide = is_too_wide;
  if (is_too_wide) return;
#pragma unroll 2
  for (int64_t row = blockIdx.x * kThreads + threadIdx.x; row < problem.rows;
       row += gridDim.x * kThreads) {
    const Key* const bits = static_cast<const Key*>(problem.data) + row * columns;
    uint64_t word = 0;
    for (int column = 0; column < columns; ++column) {
      const uint64_t ordinal = key_ordinal(codec.encode(__ldg(bits + column)));
      // Before a column that takes all the bits, the word is 0.
      word = word << widths[column] % 64 | (ordinal - lowest[column]);
    }
    problem.words[row] = word;
  }
}

template <class Key>
__global__ void __launch_bounds__(kThreads)
    join_words(const __grid_constant__ JoinProblem problem, KeyCodec<Key> codec) {
  if (!is_wanted(problem.is_too_wide)) return;
  for (int64_t index = blockIdx.x * kThreads + threadIdx.x;
       index < problem.rows * problem.words_per_row(); index += gridDim.x * kThreads)
    problem.join(codec, index);
}

}  // namespace

void join_keys(Context& context, const JoinProblem& problem) {
  with_key_type(problem.dtype, [&](auto key) {
    using Key = decltype(key);
    const KeyCodec<Key> codec(problem.dtype);
    const auto grid_for = [&](int64_t count) {
      return Grid{ceil_div(lesser(count, resident_threads(context)), kThreads), kThreads};
    };
    if (!problem.packs)
      return launch(context, join_words<Key>, grid_for(problem.rows * problem.words_per_row()),
                    problem, codec);
    auto* const ranges = zeroed_scratch<Range>(context, problem.columns);
    launch(context, find_ranges<Key>, grid_for(problem.rows), problem, codec, ranges);
    launch(context, pack_rows<Key>, grid_for(problem.rows), problem, codec, ranges);
  });
}

}  // namespace thops::cuda
