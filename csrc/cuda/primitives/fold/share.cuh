#pragma once

#include "cuda/primitives/fold/tree.cuh"

namespace thops::cuda {

// Part of a leaf, folded: a State where the order is free, else a sum of terms.
template <class Fold>
using Share = std::conditional_t<Fold::kUsesPeak, typename Fold::State,
                                 Terms<typename Fold::Value, Fold::kTerms>>;

// Of prepared values, the i-th from position first + (i << log_step) of its leaf.
template <class Fold, int Count>
__device__ __forceinline__ Share<Fold> share_of(const typename Fold::Value (&values)[Count],
                                                int first, int log_step) {
  const auto peak = peak_of<Fold>(values);
  const auto sum = add_terms<Fold>(values, peak, first, log_step);
  if constexpr (Fold::kUsesPeak) {
    return Fold::state(sum, peak, 0);
  } else {
    return sum;
  }
}

template <class Fold>
struct ShareJoiner {
  __device__ __forceinline__ static Share<Fold> add(Share<Fold> a, Share<Fold> b) {
    if constexpr (Fold::kUsesPeak) {
      return Fold::merge(a, b);
    } else {
      return Fold::add(a, b);
    }
  }
};

// Of the whole leaf from position `start` on.
template <class Fold>
__device__ __forceinline__ typename Fold::State state_of(Share<Fold> share, int64_t start) {
  if constexpr (Fold::kUsesPeak) {
    return share;
  } else {
    return Fold::state(share, {}, start);
  }
}

}  // namespace thops::cuda
