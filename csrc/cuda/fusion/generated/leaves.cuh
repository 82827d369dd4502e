// Adds up the leaves that teams of threads hold, in the order of core/primitives/fold/order.h.
#pragma once

#include "core/fusion/reductions.h"
#include "cuda/fusion/generated/seat.cuh"
#include "cuda/primitives/team.cuh"

using thops::cuda::kWarpSize;
using thops::cuda::shuffle_xor;

// A choice between structs is made number by number, which needs no branch.
template <class T>
__device__ __forceinline__ T either(bool condition, T chosen, T other) {
  return condition ? chosen : other;
}

template <class T, int N>
__device__ __forceinline__ thops::Terms<T, N> either(bool condition, thops::Terms<T, N> chosen,
                                                     thops::Terms<T, N> other) {
#pragma unroll
  for (int i = 0; i < N; ++i) other.part[i] = either(condition, chosen.part[i], other.part[i]);
  return other;
}

// Where a team lies across warps, a few neighbouring lanes take over each of the block's leaves.
struct Helper {
  static constexpr int kLeaves = kShape.tile_slices() * kShape.leaves;
  static constexpr int kLanes = greater(lesser(kShape.team / kSlices, 8), 1);

  int lane = threadIdx.x % kLanes;
  int index = lesser<int>(threadIdx.x / kLanes, kLeaves - 1);
  bool is_needed = threadIdx.x < kLeaves * kLanes;
  // Whole warps take part in a shuffle.
  bool is_in_use = threadIdx.x / kWarpSize * kWarpSize < kLeaves * kLanes;
};

// `Meeting` is an offset in shared memory, which all reductions share.
template <class Rule, bool IsOrderFree, int Meeting>
struct Leaves {
  using Value = typename Rule::Value;
  using Sums = thops::Terms<Value, Rule::kTerms>;

  // A thread gets those of its slices, or the one that it helps with.
  static constexpr int kEach = kShape.teams_use_memory() ? 1 : kSlices;

  static constexpr int kLanes = IsOrderFree ? 1 : kShape.along();

  Sums lanes[kSlices][kLanes];

  // All reductions of a round do this before any waits for another thread, which frees their terms.
  template <bool Shrinks, class Term>
  __device__ __forceinline__ void add_own(const Seat& seat, const Term* all_terms) {
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice) {
      const Term* terms = all_terms + slice / kSide * kPacks * kPack + slice % kSide;
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) {
        const Sums own = add_packs<0, 1>(seat, [&](int pack) {
          return thops::add_in_halves<Rule, kShape.along() / kLanes>([&](int i) {
            return term_of(thops::shrunk_if<Rule, Shrinks, Value>(terms[pack * kPack + lane + i]));
          });
        });
        lanes[slice][lane] = either(seat.has(0), own, term_of(Rule::kPadding));
      }
    }
  }

  __device__ __forceinline__ void add_team(const Seat& seat, Sums* sums) const {
    Sums* meeting = shared_at<Sums>(Meeting);
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice) {
      const Sums own = add_members < kLanes,
                 kShape.is_across != 0 ? 0 : kShape.team / 2 > (seat, lanes[slice]);
      if constexpr (kShape.teams_use_memory()) {
        meeting[seat.member * kShape.meeting_pitch() + seat.leaf * kShape.tile_slices() +
                seat.in_tile(0) + slice] = own;
      } else {
        sums[slice] = own;
      }
    }
    if constexpr (kShape.teams_use_memory()) {
      meet();
      const Helper helper;
      sums[0] = {};
      if (!helper.is_in_use) return;
      const Sums own = thops::add_in_halves<Rule, kShape.team / Helper::kLanes>([&](int i) {
        return meeting[(helper.lane + i * Helper::kLanes) * kShape.meeting_pitch() + helper.index];
      });
      sums[0] = add_members<1, Helper::kLanes / 2>(seat, &own);
    }
  }

 private:
  static __device__ __forceinline__ Sums term_of(Value value) {
    return Rule::term(value, Value{}, Value{});
  }

  // As add_in_halves. The packs that exist come first, so leaving one out costs only a predicate.
  template <int First, int Step, class TermAt>
  static __device__ __forceinline__ Sums add_packs(const Seat& seat, TermAt term_at) {
    if constexpr (First + Step >= kPacks) {
      return term_at(First);
    } else {
      const Sums first = add_packs<First, 2 * Step>(seat, term_at);
      const Sums second = add_packs<First + Step, 2 * Step>(seat, term_at);
      Sums both;
      if constexpr (First + 2 * Step >= kPacks && requires { Rule::add_elements(first, second); }) {
        both = Rule::add_elements(first, second);
      } else {
        both = Rule::add(first, second);
      }
      return either(seat.has(First + Step), both, first);
    }
  }

  // The members of a team must be added before the lanes of a pack. Each exchange leaves a member
  // half as many lanes, which takes 7 shuffles for 8 lanes where it would take 8 for each exchange.
  template <int Count, int Distance>
  static __device__ __forceinline__ Sums add_members(const Seat& seat, const Sums* lanes) {
    if constexpr (Distance == 0) {
      return thops::add_in_halves<Rule, Count>([&](int lane) { return lanes[lane]; });
    } else if constexpr (Count == 1) {
      const Sums both = Rule::add(lanes[0], shuffle_xor(lanes[0], Distance));
      return add_members<1, Distance / 2>(seat, &both);
    } else {
      const bool takes_odd = (seat.member & Distance) != 0;
      Sums taken[Count / 2];
#pragma unroll
      for (int i = 0; i < Count / 2; ++i) {
        const Sums even = lanes[2 * i];
        const Sums odd = lanes[2 * i + 1];
        taken[i] = Rule::add(either(takes_odd, odd, even),
                             shuffle_xor(either(takes_odd, even, odd), Distance));
      }
      const Sums half = add_members<Count / 2, Distance / 2>(seat, taken);
      return Rule::add(half, shuffle_xor(half, Distance));
    }
  }
};
