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
  return sizeof(Key) == 1 && length >= kLabels / 2;
}

template <class Key>
THOPS_INLINE int64_t slots_for(int64_t length) {
  return counts_directly<Key>(length) ? kLabels : table_slots_for(length);
}

// Calls visit(pack, its first place) on the packs of this thread's seat that hold any of the slice.
template <class Key, class Visit>
__device__ __forceinline__ void for_each_pack(const Seats<Key>& seats, int length, Visit visit) {
  const int end = lesser(seats.seat_length(), seats.lead + length - seats.first_place());
#pragma unroll 1
  for (int i = 0; i * kPerPack<Key> < end; ++i) visit(seats.seat()[i], seats.first_place() + i * kPerPack<Key>);
}

template <class Key>
__device__ __forceinline__ void encode_in_place(const Seats<Key>& seats, const KeyedSlices<Key>& input) {
  for_each_pack(seats, input.length(), [&](uint4& pack, int) {
    Key keys[kPerPack<Key>];
    const uint4 bits = pack;
#pragma unroll
    for (int i = 0; i < kPerPack<Key>; ++i) keys[i] = input.codec.encode(element_of<Key>(bits, i));
    uint4 encoded;
    memcpy(&encoded, keys, sizeof encoded);
    pack = encoded;
  });
}

template <class Key>
__device__ __forceinline__ Tally<Key> count_bytes(const Seats<Key>& seats, int length, uint32_t* counts) {
  for_each_pack(seats, length, [&](uint4 pack, int place) {
    const uint32_t present = lowest_bits(seats.lead + length - place) & ~lowest_bits(seats.lead - place);
#pragma unroll
    for (int i = 0; i < kPerPack<Key>; ++i) {
      if ((present >> i & 1) != 0) atomicAdd(counts + element_of<uint8_t>(pack, i), 1);
    }
  });
  seats.team.sync();
  uint32_t best = 0;
#pragma unroll 4
  for (uint32_t i = seats.team.rank; i < kLabels; i += seats.team.size)
    best = greater(best, counts[i] * kLabels + (i ^ kMaxKey<int8_t>));
  return {best / kLabels, static_cast<Key>(best ^ kMaxKey<int8_t>)};
}

template <class Key>
__device__ __forceinline__ int first_place_of(const Seats<Key>& seats, int length, Key key) {
  int first = INT32_MAX;
  for_each_pack(seats, length, [&](uint4 pack, int place) {
    uint32_t found = 0;
#pragma unroll
    for (int i = 0; i < kPerPack<Key>; ++i) found |= uint32_t{element_of<Key>(pack, i) == key} << i;
    // What follows the slice cannot come first, as the key is in it.
    found &= ~lowest_bits(seats.lead - place);
    if (found != 0) first = lesser(first, place + __ffs(found) - 1);
  });
  return seats.team.min(first);
}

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
    encode_in_place(seats, task.input);
    team.sync();

    const auto key_at = [&](int position) { return seats.bits_at(seats.lead + position); };
    Tally<Key> best;
    if (counts_directly<Key>(length)) {
      best = count_bytes(seats, length, table);
    } else if (team.any_neighbour(!count_in_table(team, table, slots, length, key_at, task.ignore_nan, best))) {
      auto* keys = reinterpret_cast<Key*>(table);
      team.sync();
      for (int i = team.rank; i < length; i += team.size) keys[i] = key_at(i);
      best = best_by_sorting(team, keys, length, task.ignore_nan);
    }
    best = team_best(team, best);
    const int place = first_place_of(seats, length, best.key);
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
                                  .log_longest_seat = counts_directly<Key>(length) && length > 512 ? 7 : tunable("SEAT", 5)});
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
