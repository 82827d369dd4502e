#pragma once

#include "cuda/groups/count_table.cuh"

// The keys of a group that no block's table can hold are dealt into *piles* by their column and
// their hash. Each part of the group sorts its keys by pile into scratch memory. A block then
// gathers one pile from all parts, and counts it. No atomic operation goes to global memory.
namespace thops::cuda {

inline constexpr int kLongThreads = 512;

// For as many tiles as are dealt at once. Each array has a stretch for each tile, and in that for
// each group.
template <class Key>
struct PileMemory {
  static constexpr int kKeysPerEnd = 4;
  static constexpr double kBytesPerKey = sizeof(Key) + 1 + sizeof(uint16_t) / double{kKeysPerEnd};

  Key* keys;         // as ordinals
  uint8_t* amounts;  // of elements that each key stands for
  uint16_t* ends;    // by part and pile
  int64_t tiles;
};

template <class Key>
class Piles {
  using Word = Ordinal<Key>;
  static constexpr int kKeysPerThread = sizeof(Key) == 8 ? 8 : 16;

 public:
  static constexpr int kKeysInPart = kKeysPerThread * kLongThreads;
  static constexpr int kKeysInPile = kKeysInPart / 2;
  static constexpr int kSharedBytesToDeal =
      kKeysInPart * (sizeof(Word) + 1 + sizeof(uint32_t) / PileMemory<Key>::kKeysPerEnd);

  // `tile` counts among those that are dealt at once.
  __device__ Piles(const PileMemory<Key>& memory, int64_t tile, int64_t rows, Extent group,
                   int log_columns, uint32_t salt)
      : group_(group), log_columns_(log_columns), salt_(salt) {
    const int64_t start = (tile * rows + group.begin) << log_columns;
    keys_ = memory.keys + start;
    amounts_ = memory.amounts + start;
    ends_ = memory.ends + start / PileMemory<Key>::kKeysPerEnd;
    parts_ = group.parts(kKeysInPart >> log_columns);
    of_column_ = lesser<uint32_t>((group.size - 1) / kKeysInPile + 1, kMostPiles >> log_columns);
  }

  __device__ __forceinline__ uint32_t parts() const { return parts_; }
  __device__ __forceinline__ uint32_t count() const { return of_column_ << log_columns_; }
  __device__ __forceinline__ int column_of(uint32_t pile) const {
    return pile & ((1 << log_columns_) - 1);
  }

  // Includes barriers.
  template <class Block>
  __device__ __forceinline__ void deal(const Block& block, uint32_t part) const {
    SharedArena arena;
    uint32_t* const places = arena.take<uint32_t>(kPilesPerThread * kLongThreads);
    Word* const sorted = arena.take<Word>(kKeysInPart);
    uint8_t* const sorted_amounts = arena.take<uint8_t>(kKeysInPart);
    Word keys[kKeysPerThread];
    const int present = block.read(group_.part(part, kKeysInPart >> log_columns_), keys);
    for (int i = threadIdx.x; i < count(); i += kLongThreads) places[i] = 0;
    // Each is an amount in the low byte, and then a place within the pile.
    uint32_t notes[kKeysPerThread];
    join_repeats(keys, present, block.column(), hash_key(part, salt_), sorted, notes);
    const auto place_of = [&](Word key) {
      return places + (scale_hash(hash_key(key, ~salt_), of_column_) << log_columns_) +
             block.column();
    };
#pragma unroll
    for (int i = 0; i < kKeysPerThread; ++i) {
      if (notes[i] != 0) notes[i] |= atomicAdd(place_of(keys[i]), 1U) << 8;
    }
    __syncthreads();
    const uint32_t total = turn_into_starts(places, ends_ + uint64_t{part} * count());
#pragma unroll
    for (int i = 0; i < kKeysPerThread; ++i) {
      if (notes[i] == 0) continue;
      const uint32_t place = *place_of(keys[i]) + (notes[i] >> 8);
      sorted[place] = keys[i];
      sorted_amounts[place] = static_cast<uint8_t>(notes[i]);
    }
    __syncthreads();
    const uint64_t start = uint64_t{part} * kKeysInPart;
#pragma unroll 4
    for (int i = threadIdx.x; i < total; i += kLongThreads) {
      keys_[start + i] = static_cast<Key>(sorted[i]);
      amounts_[start + i] = sorted_amounts[i];
    }
  }

  // Returns the leader among the thread's keys. In the very largest groups a pile has too many for
  // the table, and their hashes share them between several turns. Includes barriers.
  __device__ __forceinline__ Leader<Key> tally(uint32_t pile, uint32_t most_slots) const {
    constexpr int kInFlight = 4;
    constexpr uint32_t kMostDistinct =
        sizeof(Key) <= 2 ? 1 << 8 * lesser<int>(sizeof(Key), 2) : ~0U;
    const uint32_t distinct = lesser(group_.size, kMostDistinct) / of_column_ + kWarpSize;
    const uint32_t turns = distinct / (most_slots * 3 / 4) + 1;
    const int log_team = greater(ceil_log2(kLongThreads) - bit_width(parts_ - 1), 2);
    const Team team(log_team);
    Leader<Key> leader;
#pragma unroll 1
    for (uint32_t turn = 0; turn < turns; ++turn) {
      const CountTable<Key> table(lesser(3 * distinct, most_slots), 0, salt_);
#pragma unroll 1
      for (uint32_t part = team.number; part < parts_; part += kLongThreads >> log_team) {
        const uint16_t* const own_end = ends_ + uint64_t{part} * count() + pile;
        const uint32_t end = *own_end;
        const uint64_t start = uint64_t{part} * kKeysInPart;
#pragma unroll 1
        for (uint32_t first = (pile == 0 ? 0 : own_end[-1]) + team.rank; first < end;
             first += kInFlight * team.size) {
          Word keys[kInFlight];
          uint32_t amounts[kInFlight];
#pragma unroll
          for (int i = 0; i < kInFlight; ++i) {
            const uint64_t place = start + lesser(first + i * team.size, end - 1);
            keys[i] = static_cast<std::make_unsigned_t<Key>>(keys_[place]);
            amounts[i] = amounts_[place];
          }
#pragma unroll
          for (int i = 0; i < kInFlight; ++i) {
            if (first + i * team.size < end &&
                (turns == 1 || scale_hash(hash_key(keys[i], salt_ * 3), turns) == turn))
              leader.consider(table.add(keys[i], amounts[i]));
          }
        }
      }
      __syncthreads();
    }
    return leader;
  }

 private:
  static constexpr int kPilesPerThread = kKeysPerThread / PileMemory<Key>::kKeysPerEnd;
  // The last part has as many ends as the others, however short it is. This leaves room for them.
  static constexpr int kMostPiles = kPilesPerThread * kLongThreads * 7 / 8;
  static constexpr int kSeats = kKeysInPart / 4;
  static constexpr uint32_t kLargestAmount = 128;

  // A frequent key would make its pile long, and one block slow. So all keys try to take a seat,
  // which a frequent one is likely to get, and one copy of a seated key stands for many.
  __device__ __forceinline__ void join_repeats(const Word (&keys)[kKeysPerThread], int present,
                                               int column, uint32_t salt, Word* seats,
                                               uint32_t (&amounts)[kKeysPerThread]) const {
    auto* const counts = reinterpret_cast<uint32_t*>(seats + kSeats);
    const auto seat_of = [&](Word key) {
      return (scale_hash(hash_key(key, salt), kSeats >> log_columns_) << log_columns_) + column;
    };
    for (int i = threadIdx.x; i < kSeats; i += kLongThreads) counts[i] = seats[i] = 0;
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kKeysPerThread; i += 4) atomicExch(seats + seat_of(keys[i]), keys[i]);
    __syncthreads();
    constexpr uint32_t kUnseated = ~0U;
#pragma unroll
    for (int i = 0; i < kKeysPerThread; ++i) {
      const uint32_t seat = seat_of(keys[i]);
      amounts[i] = i < present && seats[seat] == keys[i] ? atomicAdd(counts + seat, 1U) : kUnseated;
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kKeysPerThread; ++i) {
      const uint32_t earlier = amounts[i];
      amounts[i] = earlier == kUnseated && i < present;
      if (earlier % kLargestAmount == 0)
        amounts[i] = lesser(counts[seat_of(keys[i])] - earlier, kLargestAmount);
    }
  }

  // Of the piles, from their sizes. Returns their total, and includes a barrier at the end.
  __device__ __forceinline__ uint32_t turn_into_starts(uint32_t* sizes, uint16_t* ends) const {
    __shared__ uint32_t total;
    const uint32_t first = threadIdx.x * kPilesPerThread;
    uint32_t own[kPilesPerThread];
    uint32_t sum = 0;
#pragma unroll
    for (int i = 0; i < kPilesPerThread; ++i)
      sum += own[i] = first + i < count() ? sizes[first + i] : 0;
    uint32_t start = Team::whole_block().sum_before(sum);
#pragma unroll
    for (int i = 0; i < kPilesPerThread; ++i) {
      sizes[first + i] = start;
      start += own[i];
      if (first + i < count()) ends[first + i] = static_cast<uint16_t>(start);
    }
    if (threadIdx.x == kLongThreads - 1) total = start;
    __syncthreads();
    return total;
  }

  Key* keys_;
  uint8_t* amounts_;
  uint16_t* ends_;
  Extent group_;
  int log_columns_;
  uint32_t salt_;
  uint32_t parts_;
  uint32_t of_column_;
};

}  // namespace thops::cuda
