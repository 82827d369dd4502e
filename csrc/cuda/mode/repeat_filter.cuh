#pragma once

#include "core/primitives/key_hash.h"
#include "cuda/mode/count_table.cuh"
#include "cuda/primitives/bits.cuh"

namespace thops::cuda {

// Spares a hash table the keys of a bucket that occur once, which in distinct data are nearly all.
// A key's hash chooses a pair of bits: one is set by the first key that comes there, and the other
// by the second. That takes no probing, so the lanes of a warp stay together.
//
// Each warp has its own stretch of the keys, which it compacts in place.
template <class Key>
class RepeatFilter {
  static constexpr int kInFlight = sizeof(Key) == 8 ? 4 : 8;

 public:
  // It takes `bytes` of the block's shared memory, a multiple of 16, until drop_singles() returns.
  __device__ RepeatFilter(Key* keys, uint32_t count, int bytes, uint32_t salt)
      : once_(SharedArena().take<uint32_t>(0)),
        words_(bytes / 2 / sizeof(uint32_t)),
        factors_{hash_key(1, salt) | 1, hash_key(2, salt) | 1} {
    const uint32_t share = ((count - 1) / blockDim.x + 1) * kWarpSize;
    const auto first = lesser<uint64_t>(uint64_t{threadIdx.x / kWarpSize} * share, count);
    keys_ = keys + first;
    count_ = lesser<uint32_t>(count - first, share);
  }

  // Returns the smallest key that this thread saw.
  __device__ __forceinline__ Key drop_singles() {
    clear_table(Team::whole_block(), once_, 2 * words_);
    __syncthreads();
    Key smallest = kMaxKey<Key>;
    for_each([&](Key key, bool is_present) {
      smallest = lesser(smallest, key);
      const auto [word, bit] = mark_of(key);
      const uint32_t own = is_present ? bit : 0;
      if ((atomicOr(word, own) & own) != 0) atomicOr(word + words_, own);
    });
    __syncthreads();
    uint32_t kept = 0;
    const uint32_t earlier_lanes = lowest_bits(threadIdx.x % kWarpSize);
    for_each([&](Key key, bool is_present) {
      const auto [word, bit] = mark_of(key);
      const bool stays = is_present & ((word[words_] & bit) != 0);
      const uint32_t lanes = __ballot_sync(kAllLanes, stays);
      Key* place = keys_ + (kept + __popc(lanes & earlier_lanes));
      if (stays) *place = key;
      kept += __popc(lanes);
    });
    count_ = kept;
    __syncthreads();
    return smallest;
  }

  __device__ uint32_t count_in_block() const {
    return Team::whole_block().sum(threadIdx.x % kWarpSize == 0 ? count_ : 0);
  }

  template <class Visit>
  __device__ __forceinline__ void for_each_kept(Visit visit) const {
#pragma unroll 1
    for (int64_t i = threadIdx.x % kWarpSize; i < count_; i += kWarpSize) visit(keys_[i]);
  }

 private:
  struct Mark {
    uint32_t* word;
    uint32_t bit;
  };

  // One random factor is enough, as a collision only sends two more keys to the table.
  __device__ __forceinline__ Mark mark_of(Key key) const {
    uint32_t hash = static_cast<uint32_t>(key) * factors_[0];
    if constexpr (sizeof(Key) == 8) hash += static_cast<uint32_t>(key >> 32) * factors_[1];
    const uint32_t number = scale_hash(hash, words_ * 32);
    return {once_ + number / 32, __funnelshift_l(0, 1, number)};
  }

  // All lanes call visit(key, whether it exists) together. One that does not is the largest key.
  template <class Visit>
  __device__ __forceinline__ void for_each(Visit visit) const {
    const int lane = threadIdx.x % kWarpSize;
    const Key* source = keys_ + lane;
    uint32_t left = count_;
    Key keys[kInFlight];
#pragma unroll 1
    for (; left >= kInFlight * kWarpSize; left -= kInFlight * kWarpSize) {
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) keys[i] = source[i * kWarpSize];
      source += kInFlight * kWarpSize;
      __syncwarp();
#pragma unroll
      for (const Key key : keys) visit(key, true);
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i)
      keys[i] = i * kWarpSize + lane < left ? source[i * kWarpSize] : kMaxKey<Key>;
    __syncwarp();
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      if (i % 2 == 0 && i * kWarpSize >= left) return;
      visit(keys[i], i * kWarpSize + lane < left);
    }
  }

  uint32_t* once_;  // and then as many words of second bits
  int words_;
  uint32_t factors_[2];
  Key* keys_;
  uint32_t count_;
};

}  // namespace thops::cuda
