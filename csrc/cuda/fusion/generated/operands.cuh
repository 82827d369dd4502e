// A thread's elements of the operands of a program along slices.
#pragma once

#include "cuda/fusion/generated/predicated.cuh"

using thops::cuda::Access;

template <class Format, int Id>
__device__ __forceinline__ typename Format::Bits* slice_at(const Seat& seat, int slice) {
  return global<Format>(seat.a.word[kWords.address(Id)]) + seat.offset_of_slice(Id, slice);
}

template <class Format, int Id>
__device__ __forceinline__ typename Format::Bits by_value(const Seat& seat) {
  Pack<Format, 1> pack;
  pack.take(seat.a.word[kWords.address(Id)]);
  return pack[0];
}

// Only the last pass checks the index, so that the others can leave out a value they do not use.
template <class Format, int Id, bool Checks>
__device__ __forceinline__ typename Format::Bits take(const Seat& seat, int slice,
                                                      long long index) {
  const long long length = seat.a[SliceWords::kLength];
  if (index >= 0 && index < length) {
    return slice_at<Format, Id>(
        seat, slice)[seat.offset_of_position(Id, index, seat.a[kWords.stride(Id, 0)])];
  }
  // As with torch's own kernels, the next call that waits for the device raises an error.
  if (Checks && length > 0 && seat.is_live[slice / kSide])
    __assertfail("an index or a target is out of range", "thops", 0, "", 1);
  return {};
}

template <class Format, int Id, class Working>
__device__ __forceinline__ void store_of_slice(const Seat& seat, int slice, Working value) {
  if (seat.start == 0 && seat.is_live[slice / kSide])
    *slice_at<Format, Id>(seat, slice) = Format::store(value);
}

// The run of a staged operand that a block has. Its copy in shared memory has the same alignment.
template <class Format, int Id, int Offset>
struct Run {
  using Bits = typename Format::Bits;
  static constexpr int kPerPiece = 16 / sizeof(Bits);
  static constexpr int kMostPieces = kShape.tile_slices() * kShape.block_span() / kPerPiece;

  Bits* in_memory;
  Bits* copy;
  int positions;
  int count;

  __device__ __forceinline__ explicit Run(const Seat& seat) {
    const Arguments& a = seat.a;
    const Index skipped = seat.part * kShape.block_span();
    const Index first = seat.first_slice * a[SliceWords::kLength] + skipped * kShape.inner +
                        seat.step * a[kWords.step_stride(Id)];
    positions = lesser<Index>(a[SliceWords::kLength] - skipped, kShape.block_span());
    const int slices =
        lesser<Index>(a[SliceWords::kSlices] - seat.first_slice, kShape.tile_slices());
    count = greater<Index>(lesser<Index>(slices * positions, a[SliceWords::kElements] - first), 0);
    in_memory = global<Format>(a.word[kWords.address(Id)]) + first;
    copy = shared_at<Bits>(Offset + reinterpret_cast<Address>(in_memory) % 16);
  }

  __device__ __forceinline__ Bits* at(const Seat& seat, int group) const {
    const unsigned slice = seat.in_tile(group);
    return copy + ((int(slice / kShape.inner) * positions + seat.start_in_block) * kShape.inner +
                   int(slice % kShape.inner));
  }

  // Calls move_piece(i) at each aligned 16 bytes, and move_element(i) before and after those.
  template <class MovePiece, class MoveElement>
  __device__ __forceinline__ void for_each(MovePiece move_piece, MoveElement move_element) const {
    const int head = lesser<int>(-reinterpret_cast<Address>(in_memory) % 16 / sizeof(Bits), count);
    const int tail = head + unsigned(count - head) / kPerPiece * kPerPiece;
#pragma unroll
    for (int piece = 0; piece < kMostPieces; piece += kThreads) {
      const int i = head + (piece + int(threadIdx.x)) * kPerPiece;
      if (i < tail) move_piece(i);
    }
    const int edge = threadIdx.x < kPerPiece ? threadIdx.x : tail + threadIdx.x - kPerPiece;
    if (edge < (threadIdx.x < kPerPiece ? head : count)) move_element(edge);
  }
};

__device__ __forceinline__ void ask_l2_for(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(address)));
}

__device__ __forceinline__ void wait_for_runs() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
  meet();
}

// `Offset` is where a staged one lies in shared memory.
template <class Format, int Id, Access How, int Offset>
struct Operand {
  using Bits = typename Format::Bits;
  using OwnPack = Pack<Format, kPack>;
  static constexpr int kPackDim = kShape.is_across != 0 ? kShape.slice_rank : 0;
  // A pack that is wider than the lead's takes several instructions.
  using Piece = Unit<lesser<int>(sizeof(OwnPack), 16)>;
  static constexpr int kPieces = sizeof(OwnPack) / sizeof(Piece);
  struct Pieces {
    Piece at[kPieces];
  };

  OwnPack packs[kGroups * kPacks];

  __device__ __forceinline__ Bits operator[](int element) const {
    return packs[element / kPack][element % kPack];
  }

  // A pack's distance from the first is a constant, or one multiply-add.
  static __device__ __forceinline__ Bits* at(const Seat& seat, int group, int pack) {
    const int gap = pack * kShape.team * kShape.along();
    const bool is_unit = kShape.is_across == 0 && How == Access::Packed;
    const Index stride = is_unit ? 1 : seat.a[kWords.stride(Id, 0)];
    Bits* slice = slice_at<Format, Id>(seat, group * kSide);
    if constexpr (How == Access::Staged) {
      return Run<Format, Id, Offset>(seat).at(seat, group) + gap * kShape.inner;
    } else if constexpr (kShape.slice_rank > 1) {
      return slice + seat.offset_of_position(Id, seat.start + gap, stride);
    } else {
      auto first = reinterpret_cast<Address>(slice + seat.start * stride);
      const int bytes = gap * sizeof(Bits);
      if constexpr (sizeof(Index) == 4 && !(kShape.is_across == 0 && How == Access::Packed)) {
        asm("mad.wide.s32 %0, %1, %2, %0;" : "+l"(first) : "r"(int(stride)), "r"(bytes));
        return reinterpret_cast<Bits*>(first);
      } else {
        return reinterpret_cast<Bits*>(first + stride * bytes);
      }
    }
  }

  // Starts the copy of a staged input.
  static __device__ __forceinline__ void fetch(const Seat& seat) {
    const Run<Format, Id, Offset> run(seat);
    run.for_each(
        [&](int i) {
#if __CUDA_ARCH__ >= 800
          asm volatile(
              "cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(run.copy + i)),
              "l"(__cvta_generic_to_global(run.in_memory + i))
              : "memory");
#else
          *reinterpret_cast<uint4*>(run.copy + i) = *reinterpret_cast<uint4*>(run.in_memory + i);
#endif
        },
        [&](int i) { run.copy[i] = run.in_memory[i]; });
  }

  // Writes out a staged output, after a barrier.
  static __device__ __forceinline__ void drain(const Seat& seat) {
    const Run<Format, Id, Offset> run(seat);
    run.for_each(
        [&](int i) {
          *reinterpret_cast<uint4*>(run.in_memory + i) = *reinterpret_cast<uint4*>(run.copy + i);
        },
        [&](int i) { run.in_memory[i] = run.copy[i]; });
  }

  static __device__ __forceinline__ void prefetch(const Seat& seat) {
    if constexpr (How == Access::Staged) {
      const Run<Format, Id, Offset> run(seat);
      run.for_each([&](int i) { ask_l2_for(run.in_memory + i); }, [](int) {});
    } else {
#pragma unroll
      for (int i = 0; i < kGroups * kPacks; ++i) {
        if (seat.has(i % kPacks)) ask_l2_for(at(seat, i / kPacks, i % kPacks));
      }
    }
  }

  // For one with a value for each slice
  static __device__ __forceinline__ void prefetch_of_slices(const Seat& seat) {
#pragma unroll
    for (int group = 0; group < kGroups; ++group)
      ask_l2_for(slice_at<Format, Id>(seat, group * kSide));
  }

  // No output is an input, and so the compiler may move a load as far up as registers allow.
  __device__ __forceinline__ void load(const Seat& seat, int index) {
    const bool exists = seat.has(index % kPacks);
    const Bits* source = at(seat, index / kPacks, index % kPacks);
    const auto element = [&](Index offset) {
      return thops::bits_as<Bits>(
          load_if(exists, reinterpret_cast<const Unit<sizeof(Bits)>*>(source + offset)));
    };
    if constexpr (How == Access::Repeated) {
      packs[index].repeat(element(0));
    } else if constexpr (How == Access::Strided) {
      const Index stride = seat.a[kWords.stride(Id, kPackDim)];
      packs[index] = OwnPack::of_bits([&](int lane) { return element(lane * stride); });
    } else if constexpr (How == Access::Packed) {
      Pieces pieces;
#pragma unroll
      for (int i = 0; i < kPieces; ++i)
        pieces.at[i] = load_if(exists, reinterpret_cast<const Piece*>(source) + i);
      packs[index] = thops::bits_as<OwnPack>(pieces);
    } else {
      // Shared memory has room for the packs that do not exist.
      packs[index].read(source);
    }
  }

  __device__ __forceinline__ void load(const Seat& seat) {
#pragma unroll
    for (int index = 0; index < kGroups * kPacks; ++index) load(seat, index);
  }

  // Hides from the compiler that these are the same elements. It would otherwise keep what it has
  // computed from them, in more registers than they take.
  __device__ __forceinline__ void disguise(const Seat& seat) {
    const auto zero = static_cast<unsigned>(seat.a.word[SliceWords::kZero]);
    if constexpr (sizeof(OwnPack) >= 4) {
      unsigned words[sizeof packs / 4];
      memcpy(words, packs, sizeof packs);
#pragma unroll
      for (unsigned& word : words) asm("add.u32 %0, %0, %1;" : "+r"(word) : "r"(zero));
      memcpy(packs, words, sizeof packs);
    }
  }

  template <class Working>
  static __device__ __forceinline__ void store(const Seat& seat, int index, const Working* values) {
    const bool exists = seat.is_live[index / kPacks] && seat.has(index % kPacks);
    const OwnPack pack = OwnPack::of(values + index * kPack);
    Bits* target = at(seat, index / kPacks, index % kPacks);
    if constexpr (How == Access::Packed || How == Access::Staged) {
      const auto pieces = thops::bits_as<Pieces>(pack);
#pragma unroll
      for (int i = 0; i < kPieces; ++i)
        store_if<How == Access::Staged>(exists, reinterpret_cast<Piece*>(target) + i, pieces.at[i]);
    } else {
      if (exists) pack.scatter(target, seat.a[kWords.stride(Id, kPackDim)]);
    }
  }

  template <class Working>
  static __device__ __forceinline__ void store(const Seat& seat, const Working* values) {
#pragma unroll
    for (int index = 0; index < kGroups * kPacks; ++index) store(seat, index, values);
  }
};
