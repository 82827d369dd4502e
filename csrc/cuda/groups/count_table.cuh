#pragma once

#include "core/primitives/key_hash.h"
#include "cuda/groups/search.cuh"

namespace thops::cuda {

// The most frequent key so far, and the smallest if several tie.
template <class Key>
struct Leader {
  Ordinal<Key> key = 0;
  uint32_t count = 0;

  __device__ __forceinline__ void consider(Leader other) {
    if (other.count > count || (other.count == count && other.key < key)) *this = other;
  }

  // Leaves the best of a column's threads in its fresh search in shared memory, with the count as
  // its ties. Includes barriers, also at the end.
  __device__ __forceinline__ void elect(int log_columns, Search<Key>& search) {
    for (int step = 1 << log_columns; step < kWarpSize; step *= 2)
      consider(shuffle_xor(*this, step));
    const bool speaks = threadIdx.x % kWarpSize >> log_columns == 0;
    if (speaks) atomicMax(&search.ties, count);
    __syncthreads();
    if (speaks && count == search.ties) atomicMin(&search.key, key);
    __syncthreads();
  }
};

// A block's hash tables in shared memory, one for each column of a tile. Their slots alternate, so
// that the lanes of a warp meet in few banks. A table must have more slots than it gets keys.
template <class Key>
class CountTable {
  using Word = Ordinal<Key>;

 public:
  static constexpr int kSlotBytes = sizeof(Word) + sizeof(uint32_t);

  // For that many slots in all columns together.
  static int64_t bytes_for(int64_t slots) { return (slots + 2 * kWarpSize) * kSlotBytes; }
  static int64_t slots_in(int64_t bytes) { return bytes / kSlotBytes - 2 * kWarpSize; }

  // A slot is empty while it is all zeros, so the key 0 has one of its own after the others.
  // Includes a barrier at the end.
  __device__ CountTable(uint32_t slots, int log_columns, uint32_t salt)
      : slots_(slots), log_columns_(log_columns), salt_(salt) {
    const int size = (((slots + 1) << log_columns) + 3) & ~3;
    const int column = threadIdx.x & ((1 << log_columns) - 1);
    SharedArena arena;
    auto* const packs = arena.take<uint4>(0);
    keys_ = arena.take<Word>(size) + column;
    counts_ = arena.take<uint32_t>(size) + column;
#pragma unroll 2
    for (int i = threadIdx.x; i < size / 4 * (kSlotBytes / 4); i += blockDim.x) packs[i] = {};
    __syncthreads();
  }

  // Returns the key with its count so far. Holding a slot counts as one, so that a key which
  // occurs once takes one atomic operation.
  __device__ __forceinline__ Leader<Key> add(Word key, uint32_t amount) const {
    if (key == 0) return {key, atomicAdd(counts_ + (slots_ << log_columns_), amount) + amount};
    uint32_t slot = 0;
    Word holder = 0;
    for (uint32_t hash = hash_key(key, salt_);; hash = next_probe(hash)) {
      slot = scale_hash(hash, slots_) << log_columns_;
      holder = atomicCAS(keys_ + slot, Word{0}, key);
      if (holder == 0 || holder == key) break;
    }
    amount -= holder == 0;
    return {key, 1 + (amount == 0 ? 0 : atomicAdd(counts_ + slot, amount) + amount)};
  }

 private:
  Word* keys_;
  uint32_t* counts_;
  uint32_t slots_;
  int log_columns_;
  uint32_t salt_;
};

}  // namespace thops::cuda
