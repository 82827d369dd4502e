#include "cuda/mode/count_table.cuh"
#include "cuda/mode/strategies.h"
#include "cuda/primitives/labels.cuh"
#include "cuda/primitives/slices/seats.cuh"
#include "cuda/runtime/gate.cuh"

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
  return counts_directly<Key>(length) ? kLabels : round_up(2 * length + 4, 4);
}

// All ones in each half of the word whose top bit is set.
__device__ __forceinline__ uint32_t spread_top_bits(uint32_t pair) {
  uint32_t spread;
  asm("prmt.b32 %0, %1, 0, 0xbb99;" : "=r"(spread) : "r"(pair));
  return spread;
}

// KeyCodec::encode on both halves of a word, for a codec that is neither reversed nor of
// magnitudes.
template <class Key>
__device__ __forceinline__ uint32_t encode_pair(const KeyCodec<Key>& codec, uint32_t pair) {
  constexpr uint32_t kOnes = 0x00010001;
  constexpr uint32_t kLargest = INT16_MAX * kOnes;
  if (codec.float_sign == 0) return pair ^ static_cast<uint16_t>(codec.flip) * kOnes;
  const uint32_t magnitudes = pair & kLargest;
  const uint32_t negated = (0x8000 * kOnes - magnitudes) ^ 0x8000 * kOnes;
  const uint32_t nans = spread_top_bits(magnitudes + (INT16_MAX - codec.infinity) * kOnes);
  return choose_bits(nans, kLargest, choose_bits(spread_top_bits(pair), negated, pair));
}

__device__ __forceinline__ uint32_t half_at_top(uint4 pack, int lane) {
  const auto pair = element_of<uint32_t>(pack, lane / 2);
  return lane % 2 == 0 ? pair << 16 : pair & 0xffff0000;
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

  // Puts keys in place of the elements, and calls visit(key, place) on each.
  template <class Visit>
  __device__ __forceinline__ void encode(const KeyCodec<Key>& codec, Visit visit) const {
    for_each_pack([&](uint4& pack, int place, uint32_t present) {
      Key keys[kLanes];
      uint4 copy = pack;
#pragma unroll
      for (int i = 0; i < kLanes; ++i) {
        keys[i] = codec.encode(element_of<Key>(copy, i));
        if ((present >> i & 1) != 0) visit(keys[i], place + i);
      }
      memcpy(&copy, keys, sizeof copy);
      pack = copy;
    });
  }

  // The same for 2-byte keys, two at a time. It calls visit(key at the top of a word), also on what
  // lies around the slice in its packs.
  template <class Visit>
  __device__ __forceinline__ void encode_pairs(const KeyCodec<Key>& codec, Visit visit) const {
    for_each_pack([&](uint4& pack, int, uint32_t) {
      uint32_t pairs[] = {pack.x, pack.y, pack.z, pack.w};
#pragma unroll
      for (uint32_t& pair : pairs) pair = encode_pair(codec, pair);
      const uint4 keys = pack = {pairs[0], pairs[1], pairs[2], pairs[3]};
#pragma unroll
      for (int i = 0; i < kLanes; ++i) visit(half_at_top(keys, i));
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
    for (const uint32_t word : {pack.x, pack.y, pack.z, pack.w})
      borrows |= ((word ^ wanted) - kOnes) & ~(word ^ wanted);
    return (borrows & kOnes << (8 * sizeof(Key) - 1) % 32) != 0;
  }
};

// `flip` turns the bytes in the seats into keys.
template <class Key>
__device__ __forceinline__ Tally<Key> count_bytes(const SeatedSlice<Key>& slice, Key flip,
                                                  uint32_t* counts) {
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
    for (int i = 0; i < 4; ++i)
      best = greater(best, element_of<uint32_t>(four, i) * kLabels + ((first + i) ^ inversion));
  }
  return {best / kLabels, static_cast<Key>(best ^ INT8_MAX)};
}

// A hash table over seated keys. A slot has a count below the place of its key, or below a narrow
// key itself. Each addition returns the count so far, so the table need not be searched for the
// best.
//
// At first all keys are stored in their slots, over each other, and those that then find themselves
// there are counted. That settles four fifths with no loop. The others probe an empty table.
template <class Key>
class SeatTable {
  static constexpr int kLanes = kPerPack<Key>;
  static constexpr bool kHoldsKey = sizeof(Key) <= 2;

 public:
  Tally<Key> best;  // that this thread has seen

  __device__ SeatTable(const SeatedSlice<Key>& slice, uint32_t* slots, int size,
                       bool ignores_largest)
      : slice_(slice), slots_(slots), size_(size), ignores_largest_(ignores_largest) {}

  // Encodes the slice. Returns false if the keys collide in the hash so often that it gave up.
  __device__ __forceinline__ bool count(const KeyCodec<Key>& codec) {
    const Team& team = slice_.seats.team;
    if constexpr (sizeof(Key) == 2) {
      // A stranger in a slot only sends the keys that belong there on to the probing.
      slice_.encode_pairs(codec, [&](uint32_t name) { atomicExch(slot_of_name(name), name); });
    } else {
      slice_.encode(codec,
                    [&](Key key, int place) { atomicExch(first_slot(key), name_of(key, place)); });
    }
    team.sync();
    uint32_t unsettled = 0;
    uint32_t found = 0;
    int seen = 0;
    slice_.for_each_pack([&](uint4 pack, int place, uint32_t present) {
      const Outcome outcome = look_up(pack, place, present);
      unsettled |= outcome.unsettled << seen;
      found |= outcome.found << seen;
      seen += kLanes;
    });
    team.sync();
    count_found(found);

    // Some threads have many more left than others, so they share them out through a list.
    const uint32_t total = team.sum<uint32_t>(__popc(unsettled));
    uint32_t next = team.sum_before(__popc(unsettled));
    team.sync();
    size_ = lesser<int>(size_ - (total + 1) / 2, 8 * total) & ~3;
    auto* list = reinterpret_cast<uint16_t*>(slots_ + size_);
    for (; unsettled != 0; unsettled &= unsettled - 1) list[next++] = first_place_in(unsettled);
    clear_table(team, slots_, size_);
    team.sync();
    return probe_for(list, total);
  }

 private:
  __device__ __forceinline__ static uint32_t name_of(Key key, int place) {
    return static_cast<uint32_t>(kHoldsKey ? key : place) << 16;
  }

  __device__ __forceinline__ Key key_in(uint32_t slot) const {
    return kHoldsKey ? static_cast<Key>(slot >> 16) : slice_.seats.bits_at(slot >> 16);
  }

  // Narrow keys have no long runs of zeros that one multiplication would leave. The factor is 2^16
  // over the golden ratio.
  __device__ __forceinline__ uint32_t* slot_of_name(uint32_t name) const {
    return slots_ + scale_hash(name * 40503, size_);
  }

  __device__ __forceinline__ uint32_t* first_slot(Key key) const {
    return kHoldsKey ? slot_of_name(name_of(key, 0)) : slots_ + scale_hash(hash_key(key, 0), size_);
  }

  __device__ __forceinline__ static uint32_t name_in(uint4 pack, int lane) {
    return sizeof(Key) == 2 ? half_at_top(pack, lane) : name_of(element_of<Key>(pack, lane), 0);
  }

  // Of a set of this thread's elements, which has a bit for each in the order of its packs.
  __device__ __forceinline__ int first_place_in(uint32_t set) const {
    const Team& team = slice_.seats.team;
    const uint32_t number = __ffs(set) - 1;
    return (team.rank + number / kLanes * team.size) * kLanes + number % kLanes;
  }

  struct Outcome {
    uint32_t unsettled;  // another key has their slot
    uint32_t found;  // and must be counted; a wide key at the place that its slot names need not
  };

  __device__ __forceinline__ Outcome look_up(uint4 pack, int place, uint32_t present) {
    if (ignores_largest_) {
#pragma unroll
      for (int i = 0; i < kLanes; ++i)
        present &= ~(uint32_t{element_of<Key>(pack, i) == kMaxKey<Key>} << i);
    }
    uint32_t missed = 0;
    uint32_t named = 0;
#pragma unroll
    for (int i = 0; i < kLanes; ++i) {
      if constexpr (kHoldsKey) {
        const uint32_t name = name_in(pack, i);
        add_if_below(missed, 1U << i, 0, *slot_of_name(name) ^ name);
      } else {
        const Key key = element_of<Key>(pack, i);
        const bool is_present = (present >> i & 1) != 0;
        const uint32_t owner = is_present ? *first_slot(key) : 0;
        missed |= uint32_t{key_in(owner) != key} << i;
        named |= uint32_t{owner == name_of(key, place + i)} << i;
        best.key = is_present ? lesser(best.key, key) : best.key;
      }
    }
    if (!kHoldsKey && present != 0) best.count = 1;
    return {missed & present, ~missed & ~named & present};
  }

  // Narrow keys repeat too often for a branch, and wide ones too seldom for a pass.
  __device__ __forceinline__ void count_found(uint32_t found) {
    if constexpr (kHoldsKey) {
      uint32_t best_score = 0;  // the count above the inverted ordinal
      slice_.for_each_pack([&](uint4 pack, int, uint32_t) {
#pragma unroll
        for (int i = 0; i < kLanes; ++i) {
          const uint32_t amount = found >> i & 1;
          const uint32_t old = atomicAdd(slot_of_name(name_in(pack, i)), amount);
          best_score =
              greater(best_score, amount * ((__byte_perm(old, 0, 0x1032) ^ INT16_MAX) + (1 << 16)));
        }
        found >>= kLanes;
      });
      if (best_score != 0) best = {best_score >> 16, static_cast<Key>(best_score ^ INT16_MAX)};
    } else {
      for (; found != 0; found &= found - 1) {
        const Key key = slice_.seats.bits_at(first_place_in(found));
        best = better_tally(best, {(atomicAdd(first_slot(key), 1) & 0xffff) + 2, key});
      }
    }
  }

  // A lane probes for whichever key it has reached, and so does not wait for the probes of another.
  __device__ __forceinline__ bool probe_for(const uint16_t* places, uint32_t count) {
    const Team& team = slice_.seats.team;
    bool is_new = true;
    uint32_t hash = 0;
    int probes_left = 192;
#pragma unroll 1
    for (uint32_t i = team.rank; i < count; i += is_new ? team.size : 0) {
      if (--probes_left == 0) return false;
      const Key key = slice_.seats.bits_at(places[i]);
      hash = next_probe(is_new ? hash_key(key, 0) : hash);
      uint32_t* slot = slots_ + scale_hash(hash, size_);
      const uint32_t owner = atomicCAS(slot, 0, name_of(key, places[i]) | 1);
      const bool repeats = owner != 0 && key_in(owner) == key;
      best = better_tally(best, {repeats ? (atomicAdd(slot, 1) & 0xffff) + 1 : 1, key});
      is_new = owner == 0 || repeats;
    }
    return true;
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
    if (counts_directly<Key>(length)) clear_table(team, table, slots);
    seats.load(task.input);
    const SeatedSlice<Key> slice{seats, length};
    const KeyCodec<Key>& codec = task.input.codec;
    const bool keeps_bits = counts_directly<Key>(length) && codec.truth_bits == 0;
    const Key flip = keeps_bits ? codec.flip : 0;

    SeatTable<Key> counter(slice, table, slots, task.ignore_nan);
    Tally<Key> best;
    if (counts_directly<Key>(length)) {
      if (!keeps_bits) slice.encode(codec, [](Key, int) {});
      best = count_bytes(slice, flip, table);
    } else if (team.any_neighbour(!counter.count(codec))) {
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
  // A hash table is larger than the seats, so short ones keep more threads at work on it.
  int log_longest_seat = counts_directly<Key>(length) && length > 256 ? 7 : 5;
  const auto threads_with = [&](int log_seat) {
    return ceil_div(length + kPerPack<Key> - 1, 1 << log_seat);
  };
  const int most_threads = max_seated_threads(sizeof(Key)) / (input.plan.interleaved() ? 4 : 1);
  if (sizeof(Key) > 2 && length >= 2048 && threads_with(4) <= most_threads) log_longest_seat = 4;
  // A thread takes its packs one after another, which is what a small input waits for.
  while (1 << log_longest_seat > kPerPack<Key> &&
         threads_with(log_longest_seat - 1) <= most_threads &&
         input.plan.slices * threads_with(log_longest_seat) < resident_threads(context) / 3) {
    --log_longest_seat;
  }
  SeatRequest request{.plan = input.plan,
                      .data = input.data,
                      .width = sizeof(Key),
                      .length = length,
                      .room_bytes = slots_for<Key>(length) * int64_t{sizeof(uint32_t)},
                      .overlay_bytes = 0,
                      .log_longest_seat = log_longest_seat,
                      .sorted_items = 0};
  const SeatShape shape = shape_of_seats(context, request);
  if (shape.team_bytes != 0) return shape;
  // Longer seats have fewer gaps between them.
  request.log_longest_seat = 5;
  return shape_of_seats(context, request);
}

template <class Key>
void mode_by_table(Context& context, const ModeTask<Key>& task, const SeatShape& shape,
                   const uint32_t* flag) {
  const SlicePlan& plan = task.input.plan;
  launch_if(context, flag, mode_in_table<Key>, grid_of(shape, plan), task, shape,
            static_cast<int>(slots_for<Key>(plan.length)));
}

#define THOPS_INSTANTIATE(Key)                                                 \
  template SeatShape shape_of_tables(const Context&, const KeyedSlices<Key>&); \
  template void mode_by_table(Context&, const ModeTask<Key>&, const SeatShape&, const uint32_t*);
THOPS_FOR_EACH_KEY_TYPE(THOPS_INSTANTIATE)

}  // namespace thops::cuda
