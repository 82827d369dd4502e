#pragma once

#include "cuda/primitives/team.cuh"
#include "cuda/selection/key_test.cuh"

namespace thops::cuda {

// Elements with keys from `low` to `high`. Those equal to `high` count only up to a position.
template <class Key>
struct KeyRange {
  WideKey<Key> low;
  WideKey<Key> high;
  uint32_t last_position;

  __device__ bool contains(const KeyRange& other) const {
    return low <= other.low &&
           (other.high < high || (other.high == high && other.last_position <= last_position));
  }
};

// The elements that a warp keeps in shared memory. Each has a tag that tells where it was loaded.
template <class Key>
class KeptList {
  static constexpr bool kIsNarrow = sizeof(Key) <= 2;
  using Word = typename Batch<Key>::Word;

 public:
  // Only the low 16 bits of a tag are stored. The list notes where they wrap around.
  static constexpr int kBatchesPerLap = (1 << 16) / (kWarpSize * Batch<Key>::kLength);
  static constexpr int kLaps = 16;
  static constexpr int kMaxBatches = kLaps * kBatchesPerLap;

  // It must be enough for a batch from each lane.
  static int capacity_of(int bytes) {
    return bytes / static_cast<int>(sizeof(Word) + (kIsNarrow ? 0 : sizeof(uint16_t)));
  }

  const uint32_t capacity;

  __device__ KeptList(void* memory, int capacity)
      : capacity(capacity), words_(static_cast<Word*>(memory)) {}

  // Puts the chosen elements from `slot` on. The first of the batch has `tag`.
  template <int Group>
  __device__ __forceinline__ void put(uint32_t slot, const Batch<Key>& batch, uint32_t chosen,
                                      uint32_t tag) const {
    // The stores are predicated, and so cost the same for any number, unless a group is skipped.
    uint32_t offset = slot * sizeof(Word);
#pragma unroll
    for (int first = 0; first < Batch<Key>::kLength; first += Group) {
      if (Group < Batch<Key>::kLength &&
          !__any_sync(kAllLanes, chosen >> first & lowest_bits(Group)))
        continue;
#pragma unroll
      for (int i = first; i < first + Group; ++i) {
        const uint32_t bit = chosen & 1U << i;
        if (bit != 0) {
          store_bits(reinterpret_cast<std::byte*>(words_) + offset, batch.at_top(i, tag + i));
          if constexpr (!kIsNarrow) {
            store_bits(reinterpret_cast<std::byte*>(tags()) + offset / (sizeof(Word) / 2),
                       static_cast<uint16_t>(tag + i));
          }
        }
        add_if_below(offset, sizeof(Word), 0, bit);
      }
    }
  }

  __device__ Key bits(int slot) const {
    return static_cast<Key>(words_[slot] >> Batch<Key>::kTopShift);
  }
  __device__ uint32_t tag(int slot) const {
    return kIsNarrow ? words_[slot] & 0xffff : tags()[slot];
  }

  // One lane calls this whenever its tags are about to wrap around, and before the first.
  __device__ static void start_lap(int lap, uint32_t slot) {
    lap_starts()[lap] = static_cast<uint16_t>(slot);
    lap_starts()[lap + 1] = UINT16_MAX;
  }

  // The number of the batch that a slot is from.
  __device__ uint32_t batch_of(int slot) const {
    int lap = 0;
    while (lap_starts()[lap + 1] <= slot) ++lap;
    return lap * kBatchesPerLap + tag(slot) / (kWarpSize * Batch<Key>::kLength);
  }

 private:
  __device__ static uint16_t* lap_starts() {
    __shared__ uint16_t by_warp[kPanelThreads / kWarpSize][kLaps + 1];
    return by_warp[threadIdx.x / kWarpSize];
  }

  __device__ uint16_t* tags() const {
    return reinterpret_cast<uint16_t*>(words_ + capacity);
  }

  Word* words_;
};

// What else a warp's read is for. One that looks for first positions visits each find at once, in
// the hope of ending early.
enum class Errand { None, CountNans, FindFirst };

// Shows a warp those of its elements that are in a range. It reads them once and keeps them, so
// that a narrower range needs no second read, unless they were too many to keep. If KeepsSmaller,
// ranges start at the lowest key.
template <class Key, bool KeepsSmaller>
class Sieve {
  static constexpr int kLength = Batch<Key>::kLength;
  using Test = KeyTest<Key>;

 public:
  // Of this thread's elements, as of the last read: those below the range that was read, and NaNs.
  uint32_t below = 0;
  uint32_t nans = 0;

  // The block has every `tile_step`th tile from the first.
  __device__ Sieve(const KeyedSlices<Key>& input, const Test& test, const PanelShape& shape,
                   const Panel& panel, KeptList<Key> list, const uint32_t& first_tile,
                   uint32_t tile_step)
      : reader_(input, shape, panel),
        list_(list),
        codec_(input.codec),
        test_(test),
        shape_(shape),
        first_tile_(first_tile),
        tile_step_(tile_step) {}

  __device__ int column() const { return reader_.column; }

  // Calls visit(column, key, a function that gives the position) on at least the elements in each
  // thread's range, if that thread `is_asking`. It may leave out what comes after *last_wanted,
  // which a visit may lower atomically.
  template <class Visit>
  __device__ __forceinline__ void for_each(const KeyRange<Key>& range, bool is_asking,
                                           Errand errand, uint32_t* last_wanted, Visit visit) {
    uint32_t tile = shape_.tiles;
    if (!has_all_ || __any_sync(kAllLanes, is_asking && !kept_range_.contains(range))) {
      tile = first_tile_;
      has_all_ = true;
      kept_range_ = is_asking ? range : KeyRange<Key>{kMaxKey<Key>, kMinKey<Key>, 0};
      below = nans = 0;
    }
    do {
      if (tile < shape_.tiles) tile = refill(tile, is_asking, errand);
      visit_kept(visit);
    } while (tile < shape_.tiles &&
             __any_sync(kAllLanes,
                        is_asking && reader_.earliest(tile) <= atomicMin(last_wanted, UINT32_MAX)));
  }

 private:
  // Returns the first tile that did not fit.
  __device__ __forceinline__ uint32_t refill(uint32_t tile, bool is_asking, Errand errand) {
    const Team warp(kWarpSize, threadIdx.x / kWarpSize);
    const typename Test::Bound low = test_.before(kept_range_.low);
    typename Test::Bound high = test_.through(kept_range_.high);
    kept_from_tile_ = tile;
    count_ = 0;
    for (uint32_t tag = warp.rank * kLength; tile < shape_.tiles;
         tile += tile_step_, tag += kWarpSize * kLength) {
      if (KeepsSmaller && reader_.earliest(tile) > kept_range_.last_position)
        high = test_.before(kept_range_.high);
      Batch<Key> batch = reader_.load(tile);
      uint32_t under_low = 0;
      uint32_t under_high = 0;
      decltype(low.level) highest = 0;
#pragma unroll
      for (int i = 0; i < kLength; ++i) {
        const auto level = test_.level(batch, i);
        add_if_below(under_high, 1U << i, level, high.level);
        if constexpr (!KeepsSmaller) {
          add_if_below(under_low, 1U << i, level, low.level);
          if constexpr (sizeof(Key) > 1) highest = greater(highest, level);
        }
      }
      batch.forget_derived();
      const uint32_t present = is_asking ? batch.present : 0;
      if constexpr (!KeepsSmaller) under_low = (under_low ^ low.inverted) & present;
      const uint32_t inside = (under_high ^ high.inverted) & present & ~under_low;
      const uint32_t added = warp.sum<uint32_t>(__popc(inside));
      if (count_ + added > list_.capacity || tag >> 16 == list_.kLaps) {
        has_all_ = false;
        break;
      }
      if (static_cast<uint16_t>(tag) == 0) list_.start_lap(tag >> 16, count_);
      below += __popc(under_low);
      if (!KeepsSmaller && errand == Errand::CountNans && highest >= test_.nan_level())
        nans += count_nans(batch);
      if (added == 0) continue;
      // topk keeps so few that a warp can skip most groups.
      constexpr int kGroup = KeepsSmaller ? 4 : kLength;
      list_.template put<kGroup>(count_ + warp.sum_before(__popc(inside)), batch, inside, tag);
      count_ += added;
      if (!KeepsSmaller && errand == Errand::FindFirst) {
        has_all_ = false;
        return tile + tile_step_;
      }
      // Where the list fills quickly, the next batch would probably be loaded in vain.
      if (!has_all_ && count_ + added > list_.capacity) return tile + tile_step_;
    }
    return tile;
  }

  __device__ __forceinline__ uint32_t count_nans(const Batch<Key>& batch) const {
    uint32_t numbers = 0;
    // An element that is not present is zero.
#pragma unroll
    for (int i = 0; i < kLength; ++i)
      add_if_below(numbers, 1, test_.level(batch, i), test_.nan_level());
    return kLength - numbers;
  }

  template <class Visit>
  __device__ __forceinline__ void visit_kept(Visit visit) const {
    __syncwarp();
#pragma unroll 2
    for (uint32_t slot = threadIdx.x % kWarpSize; slot < count_; slot += kWarpSize) {
      const uint32_t tag = list_.tag(slot);
      const uint32_t lane = tag / kLength % kWarpSize;
      visit(reader_.column_of(lane), WideKey<Key>{codec_.encode(list_.bits(slot))}, [&] {
        const uint32_t tile = kept_from_tile_ + list_.batch_of(slot) * tile_step_;
        return reader_.position_of(lane, tile, tag % kLength);
      });
    }
    __syncwarp();
  }

  PanelReader<Key> reader_;
  KeptList<Key> list_;
  const KeyCodec<Key>& codec_;
  const Test& test_;
  const PanelShape& shape_;
  const uint32_t& first_tile_;
  uint32_t tile_step_;

  KeyRange<Key> kept_range_{};
  bool has_all_ = false;
  uint32_t kept_from_tile_ = 0;
  uint32_t count_ = 0;
};

}  // namespace thops::cuda
