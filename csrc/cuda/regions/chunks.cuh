#pragma once

#include <cub/block/block_scan.cuh>

#include "core/regions/runs.h"
#include "cuda/primitives/byte_masks.cuh"
#include "cuda/runtime/launch.cuh"

// A block takes a *chunk* of words, with a thread for each.
namespace thops::cuda {

inline constexpr int kChunkWords = 512;

inline Grid chunk_grid(int words, int shared_bytes = 0) {
  return {ceil_div(words, kChunkWords), kChunkWords, shared_bytes};
}

__device__ __forceinline__ int own_word() {
  return blockIdx.x * kChunkWords + threadIdx.x;
}

struct PackedPixels {
  uint32_t zeros = 0;
  uint32_t others = 0;
  uint32_t repeats = 0;  // of the pixel before, if that was asked for
};

// Those of the thread's word. Its warp reads one word after another, unless they are aligned bytes.
// No bit is set past the last pixel. Without `tells_values_apart`, all pixels but zeros are alike.
template <class Key, bool FindsRepeats>
__device__ __forceinline__ PackedPixels pack_pixels(const RegionImages& images, KeyCodec<Key> codec,
                                                    bool tells_values_apart) {
  constexpr int kInFlight = 16;
  const auto* pixels = static_cast<const Key*>(images.input);
  const int lane = threadIdx.x % kWarpSize;
  const int first = (own_word() - lane) * kWarpSize;
  const int last = images.pixels() - 1;
  const Key zero = codec.encode(Key{0});
  const auto key_of = [&](Key bits) -> WideKey<Key> {
    const Key key = codec.encode(bits);
    return tells_values_apart || key == zero ? key : static_cast<Key>(~zero);
  };
  PackedPixels packed;
  if (first > last) return packed;
  if (sizeof(Key) == 1 && !(FindsRepeats && tells_values_apart) &&
      first + kWarpSize * kWarpSize <= last + 1 &&
      reinterpret_cast<uintptr_t>(pixels) % sizeof(uint4) == 0) {
    const auto* packs = reinterpret_cast<const uint4*>(pixels) + 2 * own_word();
    const bool follows_other =
        FindsRepeats && __ldg(pixels + max(own_word() * kWarpSize - 1, 0)) != 0;
    const uint32_t others = nonzero_bytes(__ldg(packs)) | nonzero_bytes(__ldg(packs + 1)) << 16;
    return {~others, others, ~(others ^ (others << 1 | follows_other))};
  }
  WideKey<Key> previous = FindsRepeats ? key_of(__ldg(pixels + max(first - 1, 0))) : 0;
#pragma unroll 1
  for (int start = 0; start < kWarpSize; start += kInFlight) {
    Key bits[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i)
      bits[i] = __ldg(pixels + min(first + (start + i) * kWarpSize + lane, last));
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const WideKey<Key> key = key_of(bits[i]);
      const uint32_t zeros = __ballot_sync(kAllLanes, key == zero);
      if (lane == start + i) packed.zeros = zeros;
      if constexpr (FindsRepeats) {
        const WideKey<Key> offered = lane == kWarpSize - 1 ? previous : key;
        const uint32_t repeats =
            __ballot_sync(kAllLanes, key == __shfl_sync(kAllLanes, offered, lane + kWarpSize - 1));
        if (lane == start + i) packed.repeats = repeats;
        previous = key;
      }
    }
  }
  const int bits = last - own_word() * kWarpSize;
  const uint32_t inside = bits < 0 ? 0 : bits_up_to<uint32_t>(min(bits, kWarpSize - 1));
  packed.others = ~packed.zeros & inside;
  packed.zeros &= inside;
  return packed;
}

// What `combine` makes of the values of the earlier threads of a chunk's block, and in `total` of
// all. It ends in a barrier.
template <class Combine>
__device__ __forceinline__ int scan_block(int value, int identity, Combine combine, int& total) {
  using Scan = cub::BlockScan<int, kChunkWords, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ typename Scan::TempStorage storage;
  Scan(storage).ExclusiveScan(value, value, identity, combine, total);
  __syncthreads();
  return value;
}

// One block replaces each chunk's value with what the earlier ones make. `step` is -1 to go back
// from `values`.
template <class Combine>
__device__ __forceinline__ void scan_chunks(int* values, int step, int count, int identity,
                                            Combine combine) {
  int carried = identity;
  for (int first = 0; first < count; first += kChunkWords) {
    const int chunk = first + threadIdx.x;
    int total = 0;
    const int earlier =
        scan_block(chunk < count ? values[chunk * step] : identity, identity, combine, total);
    if (chunk < count) values[chunk * step] = combine(carried, earlier);
    carried = combine(carried, total);
  }
}

}  // namespace thops::cuda
