#pragma once

#include "core/fold_functors.h"
#include "cuda/team.cuh"

// One kernel folds every layout. A team of up to 32 threads takes a leaf, thread r the positions r,
// r + team size, and so on; that is the order of core/fold.h for any team size. The loads are
// scalar, 16 in flight per thread, which fills the memory pipeline at any alignment and stride.
namespace thops::cuda {

inline constexpr int kFoldLoads = kLeafLength / kWarpSize;
inline constexpr int kMaxBlockLeaves = 512;

// A block has 2^log_slices x 2^log_groups teams. It folds 2^log_leaves neighbouring leaves of each
// of its slices, 2^log_groups at a time.
struct FoldShape {
  int log_team;
  int log_slices;
  int log_groups;
  int log_leaves;
  bool across;  // whether neighbouring threads read neighbouring slices
  uint32_t slice_tiles;
  uint32_t parts;  // blocks per slice

  static FoldShape of(const Context& context, const FoldProblem& problem);

  THOPS_INLINE int log_threads() const { return log_team + log_slices + log_groups; }
};

// Adds terms(First), terms(First + Step), ... in halves.
template <class Fold, int First = 0, int Step = 1, class TermAt>
__device__ __forceinline__ auto add_in_halves(TermAt terms) {
  if constexpr (Step == kFoldLoads) {
    return terms(First);
  } else {
    return Fold::add(add_in_halves<Fold, First, 2 * Step>(terms),
                     add_in_halves<Fold, First + Step, 2 * Step>(terms));
  }
}

static __device__ __noinline__ int64_t offset_through_dims(const SlicePlan& positions,
                                                           int64_t position) {
  return positions.locate(position).input;
}

// One thread's share of a leaf: its State if the fold uses a peak, else the sum of its terms.
template <class Fold>
__device__ __forceinline__ auto fold_share(const Fold& fold, SliceOffsets at, int64_t leaf_start,
                                           int rank, int log_team) {
  using Value = typename Fold::Value;
  const FoldProblem& problem = fold.problem;
  const auto left = static_cast<int>(
      greater<int64_t>(lesser<int64_t>(problem.input.plan.length - leaf_start, kLeafLength), 0));
  const int count = (left - rank + (1 << log_team) - 1) >> log_team;

  typename Fold::Element elements[kFoldLoads] = {};
  const int64_t first = leaf_start + rank;
  const int64_t last = first + (greater(count - 1, 0) << log_team);
  const int64_t stride = problem.input.plan.stride;
  int64_t offset = first * stride;
  bool is_even = true;  // whether this share lies within one run of the innermost dim
  if (!problem.has_one_stride()) {
    const int64_t run = problem.positions.batch[0].size;
    offset = offset_through_dims(problem.positions, first);
    is_even = first % run + (last - first) < run;
  }
  if (is_even) {
    const auto* source = fold.data() + at.input + offset;
#pragma unroll
    for (int i = 0; i < kFoldLoads; ++i, source += stride << log_team) {
      if (i < count) elements[i] = *source;
    }
  } else {
#pragma unroll
    for (int i = 0; i < kFoldLoads; ++i) {
      if (i >= count) break;
      elements[i] =
          fold.data()[at.input + offset_through_dims(problem.positions, first + (i << log_team))];
    }
  }

  const AnchorOf<Value> anchor = fold.anchor(at);
  const auto prepared = [&](int i) {
    return i < count ? fold.prepare(convert<Value>(elements[i]), anchor) : Fold::kPadding;
  };
  Value peak = Fold::kPadding;
  if constexpr (Fold::kUsesPeak) {
#pragma unroll
    for (int i = 0; i < kFoldLoads; ++i) peak = greater(peak, prepared(i));
  }
  const auto sum = add_in_halves<Fold>(
      [&](int i) { return Fold::term(prepared(i), peak, Value(i << log_team)); });
  if constexpr (Fold::kUsesPeak) {
    return Fold::state(sum, peak, first);
  } else {
    return sum;
  }
}

// Merges each aligned run of 2^log_run states into its first, as a tree of neighbours. Only the
// first `valid` of a run exist.
template <class Fold>
__device__ void merge_neighbours(typename Fold::State* states, int total, int log_run, int valid) {
  for (int level = 0; level < log_run && (1 << level) < valid; ++level) {
    __syncthreads();
    for (int left = threadIdx.x << (level + 1); left < total; left += blockDim.x << (level + 1)) {
      const int right = left + (1 << level);
      if ((right & ((1 << log_run) - 1)) < valid)
        states[left] = Fold::merge(states[left], states[right]);
    }
  }
  __syncthreads();
}

template <class Fold>
__global__ void __launch_bounds__(kMaxBlockThreads)
    fold_leaves(const __grid_constant__ Fold fold, FoldShape shape,
                typename Fold::State* partials) {
  using State = typename Fold::State;
  const SlicePlan& plan = fold.problem.input.plan;
  const int team_size = 1 << shape.log_team;
  const uint32_t part = blockIdx.x / shape.slice_tiles;
  const int64_t first_slice = int64_t{blockIdx.x - part * shape.slice_tiles} << shape.log_slices;
  const int64_t first_leaf = int64_t{part} << shape.log_leaves;
  const auto leaves =
      static_cast<int>(lesser<int64_t>(fold.problem.leaves() - first_leaf, 1 << shape.log_leaves));

  // Shuffles need a team's threads side by side, as they are in `seat`. Where loads are better
  // arranged across slices, each thread hands its share over to that seat.
  const int tid = threadIdx.x;
  const int rest = tid >> shape.log_slices;
  const int seat =
      shape.across ? (tid - (rest << shape.log_slices) << shape.log_groups + shape.log_team) + rest
                   : tid;
  const int team = seat >> shape.log_team;
  const int group_mask = (1 << shape.log_groups) - 1;
  const int64_t slice = first_slice + (team >> shape.log_groups);
  const SliceOffsets at = plan.locate(lesser(slice, plan.slices - 1));

  using Share = decltype(fold_share(fold, at, 0, 0, 0));
  SharedArena arena;
  State* states = arena.take<State>(1 << shape.log_slices + shape.log_leaves);
  Share* handed = arena.take<Share>(0);

  for (int base = 0; base < leaves; base += group_mask + 1) {
    Share share = fold_share(fold, at, (first_leaf + base + (team & group_mask)) * kLeafLength,
                             seat & (team_size - 1), shape.log_team);
    const bool hands_over = shape.across && team_size > 1;
    if (hands_over) {
      if (base > 0) __syncthreads();
      handed[seat + seat / kWarpSize] = share;
      __syncthreads();
      share = handed[tid + tid / kWarpSize];
    }
#pragma unroll
    for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
      if (distance >= team_size) continue;
      if constexpr (Fold::kUsesPeak) {
        share = Fold::merge(share, shuffle_xor(share, distance));
      } else {
        share = Fold::add(share, shuffle_xor(share, distance));
      }
    }
    State state;
    if constexpr (Fold::kUsesPeak) {
      state = share;
    } else {
      state = Fold::state(share, {}, 0);
    }

    const int holder = hands_over ? tid : seat;
    const bool leads = (holder & (team_size - 1)) == 0;
    if (fold.problem.leaves() == 1 && shape.log_groups == 0 && !hands_over) {
      if (leads && slice < plan.slices) fold.finish(state, at);
      return;
    }
    const int held_team = holder >> shape.log_team;
    if (leads) {
      states[(held_team >> shape.log_groups << shape.log_leaves) + base +
             (held_team & group_mask)] = state;
    }
  }

  merge_neighbours<Fold>(states, 1 << shape.log_slices + shape.log_leaves, shape.log_leaves,
                         leaves);
  if (tid >= 1 << shape.log_slices || first_slice + tid >= plan.slices) return;
  const State state = states[tid << shape.log_leaves];
  if (shape.parts == 1) {
    fold.finish(state, plan.locate(first_slice + tid));
  } else {
    partials[(first_slice + tid) * shape.parts + part] = state;
  }
}

inline constexpr int kLogMergeRun = 11;

// Merges runs of a slice's `parts` states into `merged`, or finishes the slice if there is one run.
template <class Fold>
__global__ void __launch_bounds__(kMaxBlockThreads)
    merge_parts(const __grid_constant__ Fold fold, const typename Fold::State* partials,
                uint32_t parts, typename Fold::State* merged) {
  const auto runs = static_cast<uint32_t>(ceil_div(parts, 1 << kLogMergeRun));
  const int64_t slice = blockIdx.x / runs;
  const uint32_t first = blockIdx.x % runs << kLogMergeRun;
  const int count = lesser(parts - first, 1U << kLogMergeRun);
  auto* states = SharedArena().take<typename Fold::State>(count);
  for (int i = threadIdx.x; i < count; i += blockDim.x)
    states[i] = partials[slice * parts + first + i];
  merge_neighbours<Fold>(states, count, kLogMergeRun, count);
  if (threadIdx.x != 0) return;
  if (runs == 1) {
    fold.finish(states[0], fold.problem.input.plan.locate(slice));
  } else {
    merged[blockIdx.x] = states[0];
  }
}

template <class Fold>
void run_fold(Context& context, const Fold& fold) {
  using State = typename Fold::State;
  const int64_t slices = fold.problem.input.plan.slices;
  const FoldShape shape = FoldShape::of(context, fold.problem);
  const auto room_for = [&](int64_t parts) {
    return parts == 1 ? nullptr : context.scratch<State>(slices * parts);
  };

  const int threads = 1 << shape.log_threads();
  // A share is never larger than a State.
  const int64_t shared_bytes = shared_bytes_for<State>(1 << shape.log_slices + shape.log_leaves) +
                               shared_bytes_for<State>(shape.across ? threads + kWarpSize : 0);
  State* partials = room_for(shape.parts);
  launch(context, fold_leaves<Fold>,
         {int64_t{shape.slice_tiles} * shape.parts, threads, shared_bytes}, fold, shape, partials);

  for (int64_t parts = shape.parts; parts > 1;) {
    const int64_t runs = ceil_div(parts, 1 << kLogMergeRun);
    const int64_t count = lesser<int64_t>(parts, 1 << kLogMergeRun);
    State* merged = room_for(runs);
    launch(context, merge_parts<Fold>,
           {slices * runs, static_cast<int>(round_up(count / 2, kWarpSize)),
            shared_bytes_for<State>(count)},
           fold, partials, static_cast<uint32_t>(parts), merged);
    partials = merged;
    parts = runs;
  }
}

void fold_sums(Context& context, const FoldProblem& problem);
void fold_moments(Context& context, const FoldProblem& problem);
void fold_peaks(Context& context, const FoldProblem& problem);

}  // namespace thops::cuda
