#pragma once

#include "cuda/primitives/team.cuh"

// A block deals its tile of items into buckets in global memory, in no set order. It groups them in
// shared memory first, so that it writes runs and not single items.
namespace thops::cuda {

inline constexpr int kMostBucketsPerThread = 8;

template <class Item, int Own>
class Dealer {
 public:
  static int64_t shared_bytes(int64_t buckets, int threads) {
    return shared_bytes_for<uint32_t>(buckets) + shared_bytes_for<Item>(Own * threads);
  }

  // A barrier must follow.
  __device__ explicit Dealer(int buckets) : buckets_(buckets) {
    SharedArena arena;
    places_ = arena.take<uint32_t>(buckets);
    staged_ = arena.take<Item>(0);
    for (int bucket = threadIdx.x; bucket < buckets; bucket += blockDim.x) places_[bucket] = 0;
  }

  // Of the tile's `count` items, the thread has those items[i] for which has(i). reserve(bucket,
  // size) returns where that many may go, and put(place, item) writes one.
  template <class Has, class BucketOf, class Reserve, class Put>
  __device__ __forceinline__ void deal(const Item (&items)[Own], int count, Has has,
                                       BucketOf bucket_of, Reserve reserve, Put put) const {
    uint32_t turns[(Own + 1) / 2] = {};
#pragma unroll
    for (int i = 0; i < Own; ++i) {
      if (has(i)) turns[i / 2] |= atomicAdd(places_ + bucket_of(items[i]), 1U) << i % 2 * 16;
    }
    __syncthreads();

    uint32_t shifts[kMostBucketsPerThread];  // from a place in the tile to one in memory
    uint32_t own = 0;
    for_each_own_bucket([&](int i, int bucket) {
      const uint32_t size = places_[bucket];
      shifts[i] = size == 0 ? 0 : reserve(bucket, size);
      own += size;
    });
    uint32_t start = Team::whole_block().sum_before(own);
    for_each_own_bucket([&](int, int bucket) {
      const uint32_t size = places_[bucket];
      places_[bucket] = start;
      start += size;
    });
    __syncthreads();
#pragma unroll
    for (int i = 0; i < Own; ++i) {
      if (has(i))
        staged_[places_[bucket_of(items[i])] + (turns[i / 2] >> i % 2 * 16 & 0xffff)] = items[i];
    }
    __syncthreads();
    for_each_own_bucket([&](int i, int bucket) { places_[bucket] = shifts[i] - places_[bucket]; });
    __syncthreads();
#pragma unroll 4
    for (int place = threadIdx.x; place < count; place += blockDim.x) {
      const Item item = staged_[place];
      put(places_[bucket_of(item)] + place, item);
    }
  }

 private:
  template <class Body>
  __device__ __forceinline__ void for_each_own_bucket(Body body) const {
#pragma unroll
    for (int i = 0; i < kMostBucketsPerThread; ++i) {
      const int bucket = threadIdx.x + i * blockDim.x;
      if (bucket >= buckets_) break;
      body(i, bucket);
    }
  }

  uint32_t* places_;  // by bucket: its size, then its start, and then its shift
  Item* staged_;
  int buckets_;
};

}  // namespace thops::cuda
