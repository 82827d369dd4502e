#pragma once

#include "cuda/primitives/slices/seats.cuh"

namespace thops::cuda {

// Finds keys by rank in a seated slice, a bit at a time from the top. Each step counts the keys
// that are still in the running and have a 0 in that bit, and keeps the side that holds the rank.
// The time does not depend on how the keys are spread or how often they repeat.
template <class Key>
class PlaneSelector {
  using Planes = BitPlanes<Key>;

 public:
  static constexpr int kWords = Seats<Key>::kMaxWords;

  // A bit for each element of this thread's seat.
  struct Subset {
    uint32_t words[kWords];

    __device__ uint32_t count() const {
      uint32_t total = 0;
#pragma unroll
      for (const uint32_t word : words) total += __popc(word);
      return total;
    }
  };

  struct Descent {
    Subset left;     // the keys that were still in the running at the end
    Subset smaller;  // than those
    uint32_t rank;   // among the team's that are left
    uint32_t count;  // of those
  };

  __device__ __forceinline__ PlaneSelector(const Seats<Key>& seats, const KeyCodec<Key>& codec,
                                           uint32_t length)
      : team_(seats.team), first_place_(seats.first_place()), length_(length) {
#pragma unroll
    for (int w = 0; w < kWords; ++w) {
      all_.words[w] = seats.present(w, length);
      planes_[w] = {};
      if (!seats.has_word(w)) continue;
      nans_ += __popc(planes_[w].load(seats.seat() + w * Planes::kPacks, codec) & all_.words[w]);
    }
  }

  __device__ uint32_t count_nans() const {
    return team_.sum(nans_);
  }

  // Ends with only the keys equal to the one at `rank` left. If StopsAtLast, it may end as soon as
  // that one is the last of those left.
  template <bool StopsAtLast>
  __device__ __forceinline__ Descent descend(uint32_t rank) const {
    // Narrow keys repeat, so that few descents would end early.
    constexpr int kFirstCheck = sizeof(Key) <= 2 ? 0 : Planes::kCount - 12;
    constexpr int kStepsPerCheck = 4;
    Descent descent{all_, {}, rank, length_};
#pragma unroll
    for (int top = Planes::kCount - 1; top >= 0; top -= 8) {
      // Small numbers in a wide type have many bytes of zeros.
      if (sizeof(Key) > 2 && top != Planes::kCount - 1 &&
          !team_.any_neighbour(has_ones(descent.left, top)))
        continue;
#pragma unroll
      for (int j = top; j > top - 8; --j) {
        step(descent, j);
        if (j > 0 && j <= kFirstCheck && j % kStepsPerCheck == 0 &&
            !team_.any_neighbour(descent.count != (StopsAtLast ? descent.rank + 1 : 1))) {
          return descent;
        }
      }
    }
    return descent;
  }

  // Of the team's subset, which must not be empty.
  __device__ int first_place_in(const Subset& subset) const {
    int first = INT32_MAX;
#pragma unroll
    for (int w = kWords - 1; w >= 0; --w) {
      if (subset.words[w] != 0)
        first = first_place_ + w * kKeysPerPlane + __ffs(subset.words[w]) - 1;
    }
    return team_.min(first);
  }

  // Calls visit(place) on this thread's part of a subset, in order, for as long as it returns true.
  template <class Visit>
  __device__ __forceinline__ void for_each_place(const Subset& subset, Visit visit) const {
#pragma unroll
    for (int w = 0; w < kWords; ++w) {
      uint32_t word = subset.words[w];
      while (word != 0 && visit(first_place_ + w * kKeysPerPlane + __ffs(word) - 1))
        word &= word - 1;
    }
  }

 private:
  __device__ __forceinline__ void step(Descent& descent, int j) const {
    Subset zeros;
#pragma unroll
    for (int w = 0; w < kWords; ++w) zeros.words[w] = descent.left.words[w] & ~planes_[w].plane[j];
    const uint32_t count = team_.sum_in_turn(zeros.count(), j % 2);
    const uint32_t goes_up = descent.rank >= count ? ~0U : 0;
#pragma unroll
    for (int w = 0; w < kWords; ++w) {
      descent.left.words[w] &= ~(planes_[w].plane[j] ^ goes_up);
      descent.smaller.words[w] |= zeros.words[w] & goes_up;
    }
    descent.rank -= count & goes_up;
    descent.count = goes_up != 0 ? descent.count - count : count;
  }

  // In the eight planes from `top` down. For keys of one word to a seat.
  __device__ __forceinline__ bool has_ones(const Subset& subset, int top) const {
    uint32_t ones = 0;
#pragma unroll
    for (int j = top; j > top - 8; --j) ones |= planes_[0].plane[j];
    return (ones & subset.words[0]) != 0;
  }

  Team team_;
  int first_place_;
  uint32_t length_;
  uint32_t nans_ = 0;
  Subset all_;
  Planes planes_[kWords];
};

}  // namespace thops::cuda
