#pragma once

#include "cuda/primitives/bits.cuh"
#include "cuda/primitives/fold/request.h"
#include "cuda/primitives/fold/tree.cuh"

namespace thops::cuda {

template <class Fold>
concept NamesItsNeutral = requires(Fold fold) {
  fold.neutral;
};

// Whether a rule may take the elements in any order, and so in leaves of any length.
template <class Fold>
inline constexpr bool kIsOrderFree = Fold::kUsesPeak || NamesItsNeutral<Fold>;

// Part of a leaf, folded: a State where terms depend on a peak, else a sum of terms.
template <class Fold>
using Share = std::conditional_t<Fold::kUsesPeak, typename Fold::State,
                                 Terms<typename Fold::Value, Fold::kTerms>>;

template <class Fold, class Sum>
__device__ __forceinline__ Share<Fold> share_from(Sum sum, typename Fold::Value peak) {
  if constexpr (Fold::kUsesPeak) {
    return Fold::state(sum, peak, 0);
  } else {
    return sum;
  }
}

// Of prepared values, the i-th from position first + (i << log_step) of its leaf.
template <class Fold, int Count>
__device__ __forceinline__ Share<Fold> share_of(const typename Fold::Value (&values)[Count],
                                                int first, int log_step) {
  const auto peak = peak_of<Fold>(values);
  return share_from<Fold>(add_terms<Fold>(values, peak, first, log_step), peak);
}

// For a rule whose order is free.
template <class Fold>
__device__ __forceinline__ Share<Fold> empty_share() {
  const typename Fold::Value padding[] = {Fold::kPadding};
  return share_of<Fold>(padding, kLongestFreeLeaf / 2, 0);
}

// Puts an element that counts for nothing in the lanes outside [first, end), a word at a time. It
// is kPadding, unless the rule has a `neutral`.
template <class Fold>
__device__ __forceinline__ uint4 neutral_outside(const Fold& fold, uint4 pack, int first, int end) {
  using Element = typename Fold::Element;
  Terms<Element, kPerPack<Element>> neutrals;
#pragma unroll
  for (Element& neutral : neutrals.part) {
    if constexpr (NamesItsNeutral<Fold>) {
      neutral = fold.neutral;
    } else {
      neutral = convert<Element>(Fold::kPadding);
    }
  }
  const auto filler = bits_as<Terms<uint32_t, 4>>(neutrals);
  auto words = bits_as<Terms<uint32_t, 4>>(pack);
#pragma unroll
  for (int w = 0; w < 4; ++w) {
    if constexpr (sizeof(Element) >= 4) {
      const int lane = 4 * w / sizeof(Element);
      if (lane < first || lane >= end) words.part[w] = filler.part[w];
    } else {
      constexpr int kBits = 8 * sizeof(Element);
      const uint32_t real =
          lowest_bits(kBits * end - 32 * w) & ~lowest_bits(kBits * first - 32 * w);
      words.part[w] = choose_bits(real, words.part[w], filler.part[w]);
    }
  }
  return bits_as<uint4>(words);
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
