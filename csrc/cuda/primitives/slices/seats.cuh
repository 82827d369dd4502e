#pragma once

#include "core/strides/slice_input.h"
#include "cuda/primitives/bit_planes.cuh"
#include "cuda/primitives/slices/alignment.h"
#include "cuda/primitives/slices/seats.h"
#include "cuda/primitives/sort/placed_key.h"
#include "cuda/primitives/team.cuh"
#include "cuda/runtime/launch.cuh"

namespace thops::cuda {

// With two buffers for `sorted_items` PlacedKeys, as room and overlay.
template <class Key>
SeatShape shape_of_seats(const Context& context, const KeyedSlices<Key>& input, int64_t length,
                         int64_t sorted_items = 0) {
  const int64_t bytes = sorted_items * sizeof(PlacedKey<Key>);
  return shape_of_seats(context, SeatRequest{.plan = input.plan,
                                             .data = input.data,
                                             .width = sizeof(Key),
                                             .length = length,
                                             .room_bytes = bytes,
                                             .overlay_bytes = bytes,
                                             .log_longest_seat = 7,
                                             .sorted_items = sorted_items});
}

inline Grid grid_of(const SeatShape& shape, const SlicePlan& plan) {
  return {shape.blocks(plan), shape.threads(), shape.shared_bytes()};
}

// The slices of a block, as SeatShape lays them out. Teams past the last slice repeat it, so that
// every thread can do the same work and only skip its final write. An element's place is its
// position plus the lead of its row.
template <class Key>
class Seats {
 public:
  static constexpr int kMaxPacks = greater<int>(SeatShape::kSeatBytes / 16, BitPlanes<Key>::kPacks);
  static constexpr int kMaxWords = kMaxPacks / BitPlanes<Key>::kPacks;  // of kKeysPerPlane

  const Team team;
  SliceOffsets at;
  int64_t slice;
  bool is_real;
  int lead = 0;

  __device__ Seats(const SlicePlan& plan, const SeatShape& shape, uint32_t block)
      : team(static_cast<int>(shape.team_size.value()),
             static_cast<int>(shape.team_size.divide(threadIdx.x))),
        shape_(shape),
        first_slice_(int64_t{block} << shape.log_teams) {
    slice = first_slice_ + team.number;
    is_real = slice < plan.slices;
    at = plan.locate(lesser(slice, plan.slices - 1));
  }

  // Seats whole slices, coalesced along whichever way memory runs. Strided ones come `Batch` packs
  // to a thread at a time.
  template <int Batch = BitPlanes<Key>::kPacks>
  __device__ __forceinline__ void load(const KeyedSlices<Key>& input) {
    const uint32_t length = input.length();
    const auto start = reinterpret_cast<uintptr_t>(input.data + at.input);
    const auto* packs = reinterpret_cast<const uint4*>(start & ~uintptr_t{15});
    const uint32_t count = (start % 16 + length * sizeof(Key) + 15) / 16;
    if (packs + count <= shape_.memory_end) {
      lead = lead_of(input.data + at.input);
      fill<kMaxPacks>(team.number, team.rank, count, [&](int pack) { return __ldg(packs + pack); });
    } else {
      gather<Batch>(input.plan, length, [&](SliceOffsets from, uint32_t pack) {
        return gather_pack(input.data + from.input, input.plan.stride, pack * kPerPack<Key>,
                           length - 1);
      });
    }
    wait_for_loads();
  }

  // Seats `length` elements of each slice, which pack_of(at, number) gives a pack at a time.
  template <class PackOf>
  __device__ __forceinline__ void load(const SlicePlan& plan, uint32_t length, PackOf pack_of) {
    gather<BitPlanes<Key>::kPacks>(plan, length, pack_of);
    wait_for_loads();
  }

  __device__ int seat_length() const { return 1 << shape_.log_seat_length; }
  __device__ int first_place() const { return team.rank << shape_.log_seat_length; }
  __device__ uint4* seat() const { return address<uint4>(team.number, first_place()); }
  __device__ uint4& pack(int number) const {
    return *address<uint4>(team.number, number * kPerPack<Key>);
  }
  __device__ Key bits_at(int place) const { return *address<Key>(team.number, place); }

  __device__ bool has_word(int word) const {
    return word == 0 || word * kKeysPerPlane < seat_length();
  }

  // Which places of a word of this thread's seat hold elements.
  __device__ uint32_t present(int word, uint32_t length) const {
    const int before = lead - first_place() - word * kKeysPerPlane;
    return has_word(word) ? lowest_bits(before + static_cast<int>(length)) & ~lowest_bits(before)
                          : 0;
  }

  template <class T>
  __device__ T* room(int team_number) const {
    return reinterpret_cast<T*>(memory_of(team_number) + shape_.room_offset);
  }

  template <class T>
  __device__ T* overlay(int team_number) const {
    return reinterpret_cast<T*>(memory_of(team_number));
  }

 private:
  __device__ std::byte* memory_of(int team_number) const {
    return SharedArena().take<std::byte>(0) + team_number * shape_.team_bytes;
  }

  template <class T>
  __device__ T* address(int team_number, int place) const {
    return reinterpret_cast<T*>(memory_of(team_number) + place * sizeof(Key) +
                                (place >> shape_.log_seat_length) * SeatShape::kGapBytes);
  }

  __device__ void wait_for_loads() const { shape_.is_across ? __syncthreads() : team.sync(); }

  template <int Batch, class PackOf>
  __device__ __forceinline__ void gather(const SlicePlan& plan, uint32_t length, PackOf pack_of) {
    int number = team.number;
    int rank = team.rank;
    SliceOffsets from = at;
    if (shape_.is_across) {
      const int first = team.number & -(1 << shape_.log_across);
      const int thread = threadIdx.x - first * team.size;
      number = first + (thread & ((1 << shape_.log_across) - 1));
      rank = thread >> shape_.log_across;
      from = plan.locate(lesser(first_slice_ + number, plan.slices - 1));
    }
    // Packs past the end are loaded too: a branch around each would make its loads wait for the
    // last.
    const int count = (length + kPerPack<Key> - 1) / kPerPack<Key>;
#pragma unroll 1
    for (; rank < count; rank += Batch * team.size) {
      fill<Batch, true>(number, rank, count, [&](int pack) { return pack_of(from, pack); });
    }
  }

  template <int Batch, bool LoadsAll = false, class PackAt>
  __device__ __forceinline__ void fill(int number, int first, int count, PackAt pack_at) {
    uint4 packs[Batch];
#pragma unroll
    for (int i = 0; i < Batch; ++i) {
      const int pack = first + i * team.size;
      if (LoadsAll || pack < count) packs[i] = pack_at(lesser(pack, count - 1));
    }
#pragma unroll
    for (int i = 0; i < Batch; ++i) {
      const int pack = first + i * team.size;
      if (pack < count) *address<uint4>(number, pack * kPerPack<Key>) = packs[i];
    }
  }

  const SeatShape& shape_;
  int64_t first_slice_;
};

}  // namespace thops::cuda
