#include "cuda/mode/count_table.cuh"
#include "cuda/mode/strategies.h"
#include "cuda/primitives/labels.cuh"
#include "cuda/primitives/slices/seats.cuh"
#include "cuda/runtime/gate.cuh"
#include "cuda/selection/tunable.h"

namespace thops::cuda {
namespace {

// Bytes have a counter each, once that is no more than a hash table would have.
template <class Key>
THOPS_INLINE bool counts_directly(int64_t length) {
  return sizeof(Key) == 1 && length >= kLabels / 4;
}

// In a hash table that is half full at worst, a key takes 1.4 probes on average.
template <class Key>
THOPS_INLINE int64_t slots_for(int64_t length) {
  return counts_directly<Key>(length) ? kLabels : round_up(2 * length, 4);
}

// A team's slice, whose packs the members take in turn.
template <class Key>
struct SeatedSlice {
  static constexpr int kLanes = kPerPack<Key>;

  const Seats<Key>& seats;
  int length;

  // Calls visit(pack, its first place, which of its elements are in the slice).
  template <class Visit>
  __device__ __forceinline__ void for_each_pack(Visit visit) const {
    const int end = seats.lead + length;
#pragma unroll 1
    for (int place = seats.team.rank * kLanes; place < end; place += seats.team.size * kLanes) {
      visit(seats.pack(place / kLanes), place,
            lowest_bits(lesser(end - place, kLanes)) & ~lowest_bits(seats.lead - place));
    }
  }

  __device__ __forceinline__ void encode(const KeyCodec<Key>& codec) const {
    for_each_pack([&](uint4& pack, int, uint32_t) {
      Key keys[kLanes];
      uint4 copy = pack;
#pragma unroll
      for (int i = 0; i < kLanes; ++i) keys[i] = codec.encode(element_of<Key>(copy, i));
      memcpy(&copy, keys, sizeof copy);
      pack = copy;
    });
  }

  __device__ __forceinline__ int first_place_of(Key bits) const {
    int first = INT32_MAX;
    for_each_pack([&](uint4 pack, int place, uint32_t present) {
      if (first != INT32_MAX || !may_hold(pack, bits)) return;
      uint32_t found = 0;
#pragma unroll
      for (int i = 0; i < kLanes; ++i) found |= uint32_t{element_of<Key>(pack, i) == bits} << i;
      if ((found & present) != 0) first = place + __ffs(found & present) - 1;
    });
    return seats.team.min(first);
  }

 private:
  // Subtracting 1 borrows from the top bit of a lane that is zero.
  __device__ __forceinline__ static bool may_hold(uint4 pack, Key bits) {
    if constexpr (sizeof(Key) > 2) return true;
    constexpr uint32_t kOnes = sizeof(Key) == 1 ? 0x01010101 : 0x00010001;
    const auto wanted = static_cast<uint32_t>(static_cast<std::make_unsigned_t<Key>>(bits) * kOnes);
    uint32_t borrows = 0;
#pragma unroll
    for (const uint32_t word : {pack.x, pack.y, pack.z, pack.w}) borrows |= ((word ^ wanted) - kOnes) & ~(word ^ wanted);
    return (borrows & kOnes << (8 * sizeof(Key) - 1) % 32) != 0;
  }
};

// `flip` turns the bytes in the seats into keys.
template <class Key>
__device__ __forceinline__ Tally<Key> count_bytes(const SeatedSlice<Key>& slice, Key flip, uint32_t* counts) {
  slice.for_each_pack([&](uint4 pack, int, uint32_t present) {
#pragma unroll
    for (int i = 0; i < slice.kLanes; ++i) {
      if ((present >> i & 1) != 0) atomicAdd(counts + element_of<uint8_t>(pack, i), 1);
    }
  });
  const Team& team = slice.seats.team;
  team.sync();
  // The count above the inverted ordinal.
  uint32_t best = 0;
  const uint32_t inversion = static_cast<uint8_t>(flip ^ INT8_MAX);
#pragma unroll 2
  for (uint32_t first = 4 * team.rank; first < kLabels; first += 4 * team.size) {
    const uint4 four = *reinterpret_cast<const uint4*>(counts + first);
#pragma unroll
    for (int i = 0; i < 4; ++i) best = greater(best, element_of<uint32_t>(four, i) * kLabels + ((first + i) ^ inversion));
  }
  return {best / kLabels, static_cast<Key>(best ^ INT8_MAX)};
}

// A hash table over seated keys. A slot has a count below the place of its key, or below a narrow key
// itself. Each addition returns the count so far, so the table need not be searched for the best.
template <class Key>
class SeatTable {
  static constexpr int kLanes = kPerPack<Key>;
  static constexpr bool kHoldsKey = sizeof(Key) <= 2;

 public:
  Tally<Key> best;  // that this thread has seen

  __device__ SeatTable(const SeatedSlice<Key>& slice, uint32_t* slots, int size, bool ignores_largest)
      : slice_(slice), slots_(slots), size_(size), ignores_largest_(ignores_largest) {}

  // Returns false if the keys collide in the hash so often that it gave up.
  __device__ __forceinline__ bool count() {
    // Most keys are settled by their first probe, and those of a pack wait for shared memory together.
    uint32_t unsettled = 0;
    int seen = 0;
    slice_.for_each_pack([&](uint4 pack, int place, uint32_t present) {
      uint32_t* slots[kLanes];
      uint32_t owners[kLanes];
#pragma unroll
      for (int i = 0; i < kLanes; ++i) {
        const Key key = element_of<Key>(pack, i);
        if (ignores_largest_ && key == kMaxKey<Key>) present &= ~(1U << i);
        slots[i] = slots_ + scale_hash(hash_key(key, 0), size_);
        owners[i] = (present >> i & 1) != 0 ? claim(slots[i], key, place + i) : 0;
      }
#pragma unroll
      for (int i = 0; i < kLanes; ++i) {
        if ((present >> i & 1) != 0 && !settle(slots[i], owners[i], element_of<Key>(pack, i)))
          unsettled |= 1U << (seen + i);
      }
      seen += kLanes;
    });

    // A lane probes for whichever key it has reached, and so does not wait for the probes of another.
    const Team& team = slice_.seats.team;
    bool is_new = true;
    uint32_t hash = 0;
#pragma unroll 1
    for (int probes_left = 160; unsettled != 0; --probes_left) {
      if (probes_left == 0) return false;
      const uint32_t number = __ffs(unsettled) - 1;
      const int place = (team.rank + number / kLanes * team.size) * kLanes + number % kLanes;
      const Key key = slice_.seats.bits_at(place);
      hash = next_probe(is_new ? hash_key(key, 0) : hash);
      uint32_t* slot = slots_ + scale_hash(hash, size_);
      is_new = settle(slot, claim(slot, key, place), key);
      unsettled &= unsettled - is_new;
    }
    return true;
  }

 private:
  // Returns what the slot held, which is 0 if it is now the key's.
  __device__ __forceinline__ static uint32_t claim(uint32_t* slot, Key key, int place) {
    return atomicCAS(slot, 0, static_cast<uint32_t>(kHoldsKey ? key : place) << 16 | 1);
  }

  // Counts the key, unless the slot is another's.
  __device__ __forceinline__ bool settle(uint32_t* slot, uint32_t owner, Key key) {
    const Key other = kHoldsKey ? static_cast<Key>(owner >> 16) : slice_.seats.bits_at(owner >> 16);
    uint32_t count = 1;
    if (owner != 0 && other == key) count = (atomicAdd(slot, 1) & 0xffff) + 1;
    // A key that is not settled yet occurs once at least.
    best = better_tally(best, {count, key});
    return owner == 0 || other == key;
  }

  const SeatedSlice<Key>& slice_;
  uint32_t* slots_;
  int size_;
  bool ignores_largest_;
};

template <class Key>
__global__ void __launch_bounds__(max_seated_threads(sizeof(Key)))
    mode_in_table(Gate gate, const __grid_constant__ ModeTask<Key> task,
                  const __grid_constant__ SeatShape shape, int slots) {
  gate.for_each_block([&](uint32_t block) {
    Seats<Key> seats(task.input.plan, shape, block);
    const Team& team = seats.team;
    const auto length = static_cast<int>(task.input.length());
    auto* table = seats.template room<uint32_t>(team.number);
    clear_table(team, table, slots);
    seats.load(task.input);
    const SeatedSlice<Key> slice{seats, length};
    const KeyCodec<Key>& codec = task.input.codec;
    const bool keeps_bits = counts_directly<Key>(length) && codec.truth_bits == 0;
    const Key flip = keeps_bits ? codec.flip : 0;
    if (!keeps_bits) {
      slice.encode(codec);
      team.sync();
    }

    SeatTable<Key> counter(slice, table, slots, task.ignore_nan);
    Tally<Key> best;
    if (counts_directly<Key>(length)) {
      best = count_bytes(slice, flip, table);
    } else if (team.any_neighbour(!counter.count())) {
      auto* keys = reinterpret_cast<Key*>(table);
      team.sync();
      for (int i = team.rank; i < length; i += team.size) keys[i] = seats.bits_at(seats.lead + i);
      best = best_by_sorting(team, keys, length, task.ignore_nan);
    } else {
      best = counter.best;
    }
    best = team_best(team, best);
    const int place = slice.first_place_of(best.key ^ flip);
    if (team.rank == 0 && seats.is_real) task.write(seats.at, best, place - seats.lead);
  });
}

}  // namespace

template <class Key>
SeatShape shape_of_tables(const Context& context, const KeyedSlices<Key>& input) {
  const int64_t length = input.plan.length;
  // A table is larger than the seats, so short ones keep more threads at work on it.
  return shape_of_seats(context, {.plan = input.plan,
                                  .data = input.data,
                                  .width = sizeof(Key),
                                  .length = length,
                                  .room_bytes = slots_for<Key>(length) * int64_t{sizeof(uint32_t)},
                                  .overlay_bytes = 0,
                                  .log_longest_seat = counts_directly<Key>(length) && length > 256 ? 7 : tunable("SEAT", 5)});
}

template <class Key>
void mode_by_table(Context& context, const ModeTask<Key>& task, const SeatShape& shape,
                   const uint32_t* flag) {
  const SlicePlan& plan = task.input.plan;
  launch_if(context, flag, mode_in_table<Key>, grid_of(shape, plan), task, shape,
            static_cast<int>(slots_for<Key>(plan.length)));
}

#define THOPS_INSTANTIATE(Key)                                                \
  template SeatShape shape_of_tables(const Context&, const KeyedSlices<Key>&); \
  template void mode_by_table(Context&, const ModeTask<Key>&, const SeatShape&, const uint32_t*);
THOPS_FOR_EACH_KEY_TYPE(THOPS_INSTANTIATE)

}  // namespace thops::cuda
