#pragma once

#include "cuda/primitives/bits.cuh"
#include "cuda/primitives/fold/request.h"
#include "cuda/primitives/fold/tree.cuh"

namespace thops::cuda {

// Whether a rule may take the elements in any order, and so in leaves of any length. Such a rule
// names an element that counts for nothing.
template <class Fold>
inline constexpr bool kIsOrderFree = requires(Fold fold) {
  fold.neutral;
};

// Part of a leaf, folded.
template <class Fold>
using Share = Terms<typename Fold::Value, Fold::kTerms>;

// For a rule whose order is free.
template <class Fold>
__device__ __forceinline__ Share<Fold> empty_share() {
  const typename Fold::Value padding[] = {Fold::kPadding};
  return add_terms<Fold>(padding, kLongestFreeLeaf / 2, 0);
}

// Puts an element that counts for nothing in the lanes outside [first, end), a word at a time. It
// is kPadding, unless the rule has a `neutral`.
template <class Fold>
__device__ __forceinline__ uint4 neutral_outside(const Fold& fold, uint4 pack, int first, int end) {
  using Element = typename Fold::Element;
  Terms<Element, kPerPack<Element>> neutrals;
#pragma unroll
  for (Element& neutral : neutrals.part) {
    if constexpr (kIsOrderFree<Fold>) {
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

}  // namespace thops::cuda
