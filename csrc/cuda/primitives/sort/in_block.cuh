#pragma once

#include <cub/block/block_merge_sort.cuh>
#include <type_traits>

#include "cuda/primitives/shared_arena.cuh"

namespace thops::cuda {

// Sorts keys with their indices in the registers of a block, by key and then by index. Thread t
// ends up with the ranks from t * PerThread on.
template <class Key, int Threads, int PerThread>
class BlockSorter {
  // The two as one number, which sorts both.
  using Packed = std::conditional_t<sizeof(Key) == 8, __int128, int64_t>;
  using Sort = cub::BlockMergeSort<Packed, Threads, PerThread>;

 public:
  static constexpr int64_t kSharedBytes = sizeof(typename Sort::TempStorage);

  __device__ void set(int i, Key key, uint32_t index) { mine_[i] = Packed{key} << 32 | index; }
  __device__ Key key(int i) const { return static_cast<Key>(mine_[i] >> 32); }
  __device__ uint32_t index(int i) const { return static_cast<uint32_t>(mine_[i]); }

  __device__ __forceinline__ void sort(SharedArena arena) {
    Sort(*arena.take<typename Sort::TempStorage>(1)).Sort(mine_, [](Packed a, Packed b) {
      return a < b;
    });
  }

 private:
  Packed mine_[PerThread];
};

}  // namespace thops::cuda
