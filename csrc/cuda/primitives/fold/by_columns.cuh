#pragma once

#include "cuda/primitives/fold/parts.cuh"

// Folds the columns of a wide, aligned matrix, four to a thread, with one load for all four. The
// general kernel gives the same bits, but spends more instructions per element than L2 leaves time
// for.
namespace thops::cuda {

inline constexpr int kColumnsPerThread = 4;
inline constexpr int kTileColumns = kColumnsPerThread * kWarpSize;
inline constexpr int kRowsPerRound = 8;
inline constexpr int kLogMaxColumnWarps = 4;

template <class Element>
struct alignas(kColumnsPerThread * sizeof(Element)) ColumnPack {
  Element elements[kColumnsPerThread];
};

template <class Source>
bool has_aligned_columns(const Source& source) {
  const SlicePlan& plan = source.plan;
  int64_t steps = plan.stride | plan.batch[0].size;
  for (int dim = 1; dim < plan.batch_dims; ++dim) steps |= plan.batch[dim].input_stride;
  return plan.batch[0].input_stride == 1 && plan.slices >= kTileColumns &&
         source.has_one_stride() && steps % kColumnsPerThread == 0 &&
         reinterpret_cast<uintptr_t>(source.data) % sizeof(ColumnPack<typename Source::Element>) ==
             0;
}

// What threads exchange: a State where the order is free, else a sum of terms.
template <class Fold>
struct ColumnShares {
  std::conditional_t<Fold::kUsesPeak, typename Fold::State,
                     Terms<typename Fold::Value, Fold::kTerms>>
      of[kColumnsPerThread];

  __device__ void join(const ColumnShares& other) {
#pragma unroll
    for (int c = 0; c < kColumnsPerThread; ++c) {
      if constexpr (Fold::kUsesPeak) {
        of[c] = Fold::merge(of[c], other.of[c]);
      } else {
        of[c] = Fold::add(of[c], other.of[c]);
      }
    }
  }
};

// Folds `count` rows, at most kRowsPerRound: position `first` and every 2^log_step after it.
template <bool Full, bool Shrinks, class Fold>
__device__ __forceinline__ ColumnShares<Fold> fold_round(const Fold& fold, SliceOffsets at,
                                                         int64_t first, int log_step, int count) {
  using Pack = ColumnPack<typename Fold::Element>;
  const SlicePlan& plan = fold.plan();
  const auto* source = fold.source.data + at.input + first * plan.stride;
  Pack packs[kRowsPerRound];
#pragma unroll
  for (int i = 0; i < kRowsPerRound; ++i, source += plan.stride << log_step) {
    if (Full || i < count) packs[i] = *reinterpret_cast<const Pack*>(source);
  }
  ColumnShares<Fold> shares;
#pragma unroll
  for (int c = 0; c < kColumnsPerThread; ++c) {
    const auto anchor = fold.anchor({at.input + c, at.output + c * plan.batch[0].output_stride});
    typename Fold::Value values[kRowsPerRound];
#pragma unroll
    for (int i = 0; i < kRowsPerRound; ++i) {
      values[i] = Full || i < count
                      ? shrunk_if<Fold, Shrinks>(fold.prepare(
                            convert<typename Fold::Value>(packs[i].elements[c]), anchor))
                      : Fold::kPadding;
    }
    const auto peak = peak_of<Fold>(values);
    const auto sum = add_terms<Fold>(values, peak, 0, log_step);
    if constexpr (Fold::kUsesPeak) {
      shares.of[c] = Fold::state(sum, peak, first);
    } else {
      shares.of[c] = sum;
    }
  }
  return shares;
}

// Folds the leaf from position `start` on. Its rows are dealt to 2^log_warps groups of
// `row_threads`, and each of those folds its rows in 2^log_rounds rounds, at most four. The first
// group gets the result.
template <bool Shrinks, class Fold>
__device__ __forceinline__ ColumnShares<Fold> fold_leaf(const Fold& fold, SliceOffsets at,
                                                        int64_t start, int log_warps,
                                                        int log_rounds) {
  const int row_threads = blockDim.x >> log_warps;
  const int warp = threadIdx.x >> (__ffs(row_threads) - 1);
  const auto rows = static_cast<int>(lesser<int64_t>(fold.plan().length - start, kLeafLength));

  // Halving pairs round 0 with 2 and 1 with 3, and then the two pairs.
  const int log_step = log_warps + log_rounds;
  const int pairs = log_rounds == 2 ? 2 : 1;
  ColumnShares<Fold> total;
#pragma unroll 1
  for (int pair = 0; pair < pairs; ++pair) {
    ColumnShares<Fold> both;
#pragma unroll 1
    for (int round = pair; round < 1 << log_rounds; round += pairs) {
      const int first = warp + (round << log_warps);
      const int count = (rows - first + (1 << log_step) - 1) >> log_step;
      const auto shares =
          count == kRowsPerRound
              ? fold_round<true, Shrinks>(fold, at, start + first, log_step, count)
              : fold_round<false, Shrinks>(fold, at, start + first, log_step, count);
      round == pair ? void(both = shares) : both.join(shares);
    }
    pair == 0 ? void(total = both) : total.join(both);
  }

  // Each level has its own stretch of memory, so one barrier per level is enough.
  auto* handed = SharedArena().take<ColumnShares<Fold>>(0);
  for (int half = blockDim.x / 2; half >= row_threads; half /= 2) {
    if (threadIdx.x >= half && threadIdx.x < 2 * half) handed[threadIdx.x - row_threads] = total;
    __syncthreads();
    if (threadIdx.x < half) total.join(handed[threadIdx.x + half - row_threads]);
  }
  return total;
}

// Where a thread's columns are, and where their states go.
template <class Fold>
struct ColumnTile {
  const Fold& fold;
  uint32_t leaf;
  int row_threads;
  int64_t slice;
  SliceOffsets at;

  __device__ ColumnTile(const Fold& fold, int log_warps, uint32_t blocks_per_leaf)
      : fold(fold),
        leaf(blockIdx.x / blocks_per_leaf),
        row_threads(blockDim.x >> log_warps),
        slice((int64_t{blockIdx.x - leaf * blocks_per_leaf} * row_threads +
               (threadIdx.x & (row_threads - 1))) *
              kColumnsPerThread),
        at(plan().locate(slice < plan().slices ? slice : 0)) {}

  __device__ const SlicePlan& plan() const { return fold.plan(); }
  __device__ int64_t start() const { return int64_t{leaf} * kLeafLength; }
  __device__ bool has_results() const { return threadIdx.x < row_threads && slice < plan().slices; }

  __device__ void deliver(int c, typename Fold::State state, typename Fold::State* partials) const {
    if (partials == nullptr) {
      fold.finish(state, {at.input + c, at.output + c * plan().batch[0].output_stride});
    } else {
      partials[(slice + c) * fold.leaves() + leaf] = state;
    }
  }
};

// The second attempt at a sum is rare, and must not cost the first its share of the registers.
template <class Fold>
inline constexpr int kMinColumnBlocks = (Fold::kMayOverflow && sizeof(typename Fold::Value) == 4)
                                            ? 2
                                            : 0;

template <class Fold>
__device__ __noinline__ void fold_again_shrunk(const Fold& fold, int log_warps, int log_rounds,
                                               uint32_t blocks_per_leaf, uint32_t lost_columns,
                                               typename Fold::State* partials) {
  const ColumnTile<Fold> tile(fold, log_warps, blocks_per_leaf);
  const auto shrunk = fold_leaf<true>(fold, tile.at, tile.start(), log_warps, log_rounds);
#pragma unroll
  for (int c = 0; c < kColumnsPerThread; ++c) {
    if ((lost_columns >> c & 1) != 0)
      tile.deliver(c, Fold::state_after_overflow(shrunk.of[c].part[0]), partials);
  }
}

// A block takes one leaf of some columns.
template <class Fold>
__global__ void __launch_bounds__(kWarpSize << kLogMaxColumnWarps, kMinColumnBlocks<Fold>)
    fold_column_tiles(const __grid_constant__ Fold fold, int log_warps, int log_rounds,
                      uint32_t blocks_per_leaf, typename Fold::State* partials) {
  const ColumnTile<Fold> tile(fold, log_warps, blocks_per_leaf);
  const auto total = fold_leaf<false>(fold, tile.at, tile.start(), log_warps, log_rounds);
  [[maybe_unused]] uint32_t lost_columns = 0;
  [[maybe_unused]] bool tries_again = false;
  if constexpr (Fold::kMayOverflow) {
#pragma unroll
    for (int c = 0; c < kColumnsPerThread; ++c)
      lost_columns |= (tile.has_results() && !isfinite(total.of[c].part[0])) << c;
    // A thread that has all the rows of its columns waits for no other.
    tries_again = log_warps == 0 ? lost_columns != 0 : __syncthreads_or(lost_columns);
  }
  if (tile.has_results()) {
#pragma unroll
    for (int c = 0; c < kColumnsPerThread; ++c) {
      if constexpr (Fold::kUsesPeak) {
        tile.deliver(c, total.of[c], partials);
      } else {
        tile.deliver(c, Fold::state(total.of[c], {}, tile.start()), partials);
      }
    }
  }
  if constexpr (Fold::kMayOverflow) {
    if (tries_again)
      fold_again_shrunk(fold, log_warps, log_rounds, blocks_per_leaf, lost_columns, partials);
  }
}

template <class Fold>
void fold_columns(Context& context, const Fold& fold) {
  const SlicePlan& plan = fold.plan();
  const int log_shares =
      ceil_log2(ceil_div(lesser<int64_t>(plan.length, kLeafLength), kRowsPerRound));
  const int log_rounds = lesser(log_shares, 2);
  const int log_warps = log_shares - log_rounds;
  const int row_threads = greater(kWarpSize, 128 >> log_warps);
  const int threads = row_threads << log_warps;
  const int64_t blocks_per_leaf = ceil_div(plan.slices, row_threads * kColumnsPerThread);
  const int64_t leaves = fold.leaves();
  auto* partials = room_for_parts(context, fold, leaves);
  launch(context, fold_column_tiles<Fold>,
         {blocks_per_leaf * leaves, threads,
          shared_bytes_for<ColumnShares<Fold>>(threads - row_threads)},
         fold, log_warps, log_rounds, static_cast<uint32_t>(blocks_per_leaf), partials);
  merge_parts(context, fold, partials, leaves);
}

}  // namespace thops::cuda
