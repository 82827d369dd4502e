// A reduction of a thread's terms with all others of their slices.
#pragma once

#include "cuda/fusion/generated/boards.cuh"
#include "cuda/fusion/generated/leaves.cuh"

template <class Rule>
__device__ __forceinline__ typename Rule::State or_empty(bool exists, typename Rule::State state) {
  return either(exists, state, thops::fuse::empty_state<Rule>());
}

// Merges states First to Count - 1, or the first `Width` of them, as a tree of neighbours.
template <class Rule, int Count, int First = 0, int Width = thops::ceil_pow2(Count), class StateAt>
__device__ __forceinline__ typename Rule::State merge_in_order(StateAt state_at) {
  if constexpr (Width == 1) {
    return state_at(First);
  } else if constexpr (First + Width / 2 >= Count) {
    return merge_in_order<Rule, Count, First, Width / 2>(state_at);
  } else {
    const auto earlier = merge_in_order<Rule, Count, First, Width / 2>(state_at);
    return Rule::merge(earlier,
                       merge_in_order<Rule, Count, First + Width / 2, Width / 2>(state_at));
  }
}

// The same between lanes that are `Gap` apart, up to `End`. Both sides of a merge get its result.
template <class Rule, int Gap, int End>
__device__ __forceinline__ typename Rule::State merge_lanes(typename Rule::State state) {
  if constexpr (Gap >= End) {
    return state;
  } else {
    return merge_lanes<Rule, 2 * Gap, End>(Rule::merge(state, shuffle_xor(state, Gap)));
  }
}

// Of a split kernel
template <class Rule>
__device__ __forceinline__ typename Rule::State* entries_at(const Arguments& a, int index_in_round,
                                                            long long cell) {
  const long long each = a.word[SliceWords::kParts] * kShape.block_entries();
  const long long all = a.word[SliceWords::kSteps] * a.word[SliceWords::kSlices] * each;
  const Address first =
      a.word[SliceWords::kEntries] + index_in_round * all * SliceWords::kEntryBytes;
  return reinterpret_cast<typename Rule::State*>(first) + cell * each;
}

template <class Rule>
__device__ __forceinline__ typename Rule::Result& total_at(const Arguments& a, int index,
                                                           long long cell) {
  const long long all = a.word[SliceWords::kSteps] * a.word[SliceWords::kSlices];
  return reinterpret_cast<typename Rule::Result*>(a.word[SliceWords::kTotals] +
                                                  index * all * 8)[cell];
}

// Between the rounds of a split kernel, each block merges the entries of one slice.
template <class Rule>
__device__ void merge_entries(const Arguments& a, int index, int index_in_round) {
  using State = typename Rule::State;
  constexpr int kBatch = 4;
  const State* entries = entries_at<Rule>(a, index_in_round, blockIdx.x);
  const long long count = a.word[SliceWords::kParts] * kShape.block_entries();
  const int batches = thops::ceil_pow2(thops::ceil_div(count, blockDim.x * kBatch));
  State waiting[32];  // whole subtrees, of which the last two are merged when they are alike
  int top = -1;
  for (int batch = 0; batch < batches; ++batch) {
    const long long first = (static_cast<long long>(threadIdx.x) * batches + batch) * kBatch;
    waiting[++top] = merge_in_order<Rule, kBatch>([&](int i) {
      return or_empty<Rule>(first + i < count, entries[lesser(first + i, count - 1)]);
    });
    for (int carry = batch; carry % 2 == 1; carry /= 2, --top)
      waiting[top - 1] = Rule::merge(waiting[top - 1], waiting[top]);
  }
  __shared__ State of_warps[kWarpSize];
  __syncthreads();
  State state = merge_lanes<Rule, 1, kWarpSize>(waiting[0]);
  if (threadIdx.x % kWarpSize == 0) of_warps[threadIdx.x / kWarpSize] = state;
  __syncthreads();
  if (threadIdx.x >= kWarpSize) return;
  const unsigned warps = blockDim.x / kWarpSize;
  state = or_empty<Rule>(threadIdx.x < warps, of_warps[lesser(threadIdx.x, warps - 1)]);
  state = merge_lanes<Rule, 1, kWarpSize>(state);
  if (threadIdx.x == 0)
    total_at<Rule>(a, index, blockIdx.x) =
        Rule::result(state, thops::FixedDivisor(a[SliceWords::kLength]));
}

// `Board` is an offset in shared memory.
template <class Rule, bool IsOrderFree, int Meeting, int Board>
struct Reduction {
  using State = typename Rule::State;
  using OwnLeaves = Leaves<Rule, IsOrderFree, Meeting>;
  static constexpr int kEach = OwnLeaves::kEach;
  static constexpr int kTeam = kShape.team;
  static constexpr int kEntries = kShape.entries();

  OwnLeaves leaves;
  State states[kEach];
  bool has_overflowed[kEach] = {};
  bool must_repeat = false;  // the same for all threads that add together

  __device__ __forceinline__ void add(const Seat& seat) {
    typename OwnLeaves::Sums sums[kEach];
    leaves.add_team(seat, sums);
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      states[i] = Rule::state(sums[i], {}, 0);
      if constexpr (Rule::kMayOverflow)
        must_repeat |= has_overflowed[i] = !isfinite(sums[i].part[0]);
    }
    if constexpr (kShape.teams_use_memory()) {
      must_repeat = meet_and_ask_any(must_repeat) && Rule::kMayOverflow;
    } else if constexpr (Rule::kMayOverflow && kTeam > 1) {
      must_repeat = __any_sync(thops::cuda::kAllLanes, must_repeat);
    }
  }

  // With the terms shrunk
  __device__ __forceinline__ void add_again(const Seat& seat) {
    typename OwnLeaves::Sums sums[kEach];
    leaves.add_team(seat, sums);
#pragma unroll
    for (int i = 0; i < kEach; ++i)
      states[i] = either(has_overflowed[i], Rule::state_after_overflow(sums[i].part[0]), states[i]);
    if constexpr (kShape.teams_use_memory()) meet();
  }

  __device__ __forceinline__ void post(const Seat& seat, int round, int index_in_round) {
    if constexpr (kShape.teams_use_memory()) {
      const Helper helper;
      if (!helper.is_needed) return;
      post_entry<Helper::kLanes>(seat, round, index_in_round, states[0], helper.lane,
                                 helper.index % kShape.tile_slices(),
                                 helper.index / kShape.tile_slices());
    } else {
      constexpr int kLanes = kTeam * kShape.warp_leaves();
#pragma unroll
      for (int slice = 0; slice < kSlices; ++slice) {
        states[slice] = merge_lanes<Rule, kTeam, kLanes>(states[slice]);
        post_entry<kLanes>(seat, round, index_in_round, states[slice], threadIdx.x % kLanes,
                           in_tile(seat, slice), seat.leaf / kShape.warp_leaves());
      }
    }
  }

  template <class Result>
  __device__ __forceinline__ void collect(const Seat& seat, Result* results) {
    constexpr bool kIsCheap = Rule::kTerms == 1 && sizeof(State) <= 8;
    constexpr bool kIsMergedByAll = kEntries * kSlices <= (kIsCheap ? 8 : 2) || kEntries == 1;
    constexpr bool kIsMergedByHelpers = !kIsMergedByAll && kShape.teams_use_memory();
    if constexpr (kIsMergedByHelpers) {
      const Helper helper;
      if (threadIdx.x / kWarpSize * kWarpSize < kShape.tile_slices() * Helper::kLanes) {
        const State total = merged_by<Helper::kLanes>(seat, helper.index % kShape.tile_slices());
        if (helper.lane == 0 && threadIdx.x < kShape.tile_slices() * Helper::kLanes)
          on_board(seat, helper.index, kEntries) = total;
      }
      meet();
    }
    const thops::FixedDivisor length(seat.a[SliceWords::kLength]);
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice) {
      if constexpr (kIsMergedByHelpers) {
        results[slice] = Rule::result(on_board(seat, in_tile(seat, slice), kEntries), length);
      } else if constexpr (kShape.uses_boards()) {
        constexpr int kLanes = kIsMergedByAll ? 1 : kWarpSize;
        results[slice] = Rule::result(merged_by<kLanes>(seat, in_tile(seat, slice)), length);
      } else {
        results[slice] = Rule::result(states[slice], length);
      }
    }
  }

 private:
  static __device__ __forceinline__ int in_tile(const Seat& seat, int slice) {
    return seat.in_tile(slice / kSide) + slice % kSide;
  }

  // Past the entries is a place for their total.
  static __device__ __forceinline__ State& on_board(const Seat& seat, int slice, int entry) {
    const int row = seat.step % kTurns * (kEntries + 1) + entry;
    return shared_at<State>(Board)[row * kShape.tile_slices() + slice];
  }

  // That many lanes have the state, and `slice` counts through the tile.
  template <int Lanes>
  static __device__ __forceinline__ void post_entry(const Seat& seat, int round, int index_in_round,
                                                    State state, int lane, int slice, int entry) {
    const Index among_all = seat.part * kShape.block_entries() + entry;
    if constexpr (kShape.is_split != 0) {
      const Index slices = seat.a[SliceWords::kSlices];
      const long long cell = static_cast<long long>(seat.step) * slices + seat.first_slice + slice;
      if (lane == 0 && seat.first_slice + slice < slices)
        entries_at<Rule>(seat.a, index_in_round, cell)[among_all] = state;
    } else if constexpr (kShape.cluster > 1) {
#pragma unroll
      for (int first = 0; first < kShape.cluster; first += Lanes) {
        if (first + lane < kShape.cluster)
          send(state, &on_board(seat, slice, among_all), first + lane,
               counter_of(round, seat.step));
      }
    } else if (kShape.uses_boards() && lane == 0) {
      on_board(seat, slice, entry) = state;
    }
  }

  // A slice's entries, merged by up to that many neighbouring lanes.
  template <int MostLanes>
  static __device__ __forceinline__ State merged_by(const Seat& seat, int slice) {
    constexpr int kLanes = lesser<int>(MostLanes, thops::ceil_pow2(kEntries));
    constexpr int kOwn = kLanes == 1 ? kEntries : thops::ceil_pow2(kEntries) / kLanes;
    const int first = threadIdx.x % kLanes * kOwn;
    return merge_lanes<Rule, 1, kLanes>(merge_in_order<Rule, kOwn>([&](int i) {
      const bool exists = kLanes * kOwn == kEntries || first + i < kEntries;
      return or_empty<Rule>(exists, on_board(seat, slice, exists ? first + i : 0));
    }));
  }
};
