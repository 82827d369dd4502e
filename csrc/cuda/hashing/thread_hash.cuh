#pragma once

#include "core/hashing/blake3.h"
#include "cuda/primitives/bits.cuh"

// What one thread does: load blocks, hash a chunk, write a node or a root's output.
namespace thops::cuda {

using HashBlock = blake3_tree::Block<uint32_t>;

// The integer pipe bounds the kernel, and xors and rotations can use no other. So additions go to
// the multiplier, as a * 1 + b, with a 1 that comes from the host lest the compiler fold it.
struct ScalarUnit {
  uint32_t one = 1;

  THOPS_INLINE uint32_t add(uint32_t a, uint32_t b) const {
#ifdef __CUDA_ARCH__
    asm("mad.lo.u32 %0, %0, %1, %2;" : "+r"(a) : "r"(one), "r"(b));
    return a;
#else
    return a + b;
#endif
  }

  template <int Bits>
  THOPS_INLINE uint32_t rotate(uint32_t word) const {
    return word >> Bits | word << (32 - Bits);
  }
};

// Memory that may be read
struct Readable {
  const std::byte* begin;
  const std::byte* end;
};

__device__ __forceinline__ void load_quad(const std::byte* address, uint32_t* words) {
#if __CUDA_ARCH__ >= 750
  // The hint fetches the rest of the line, which holds this thread's next block.
#define THOPS_LOAD_QUAD "ld.global.nc.L2::128B.v4.u32"
#else
#define THOPS_LOAD_QUAD "ld.global.nc.v4.u32"
#endif
  asm(THOPS_LOAD_QUAD " {%0, %1, %2, %3}, [%4];"
      : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
      : "l"(address));
#undef THOPS_LOAD_QUAD
}

// The aligned quad that holds the first or last bytes of the input.
__device__ __noinline__ inline uint4 load_edge_quad(const std::byte* address, Readable readable) {
  uint64_t halves[2] = {};
#pragma unroll
  for (int i = 0; i < 16; ++i) {
    if (address + i >= readable.begin && address + i < readable.end)
      halves[i / 8] |= uint64_t{load_bits<1>(address + i)} << i % 8 * 8;
  }
  return make_uint4(halves[0], halves[0] >> 32, halves[1], halves[1] >> 32);
}

// Lanes read far apart, so that each load costs L1 a cycle per lane whatever its width. Unaligned
// blocks are therefore read as aligned quads too, and shifted into place.
__device__ __forceinline__ void load_message(const std::byte* source, int bytes, Readable readable,
                                             uint32_t (&message)[16]) {
  const int shift = reinterpret_cast<uintptr_t>(source) % 16;
  if (shift == 0 && bytes == blake3_tree::kBlockBytes) {
#pragma unroll
    for (int quad = 0; quad < 4; ++quad) load_quad(source + 16 * quad, message + 4 * quad);
    return;
  }
  const std::byte* first = source - shift;
  const bool is_inside = first >= readable.begin && first + 80 <= readable.end;
  uint32_t words[20] = {};
#pragma unroll
  for (int quad = 0; quad < 5; ++quad) {
    if (16 * quad >= shift + bytes) continue;
    if (is_inside) {
      load_quad(first + 16 * quad, words + 4 * quad);
    } else {
      const uint4 edge = load_edge_quad(first + 16 * quad, readable);
      memcpy(words + 4 * quad, &edge, sizeof edge);
    }
  }
#pragma unroll
  for (int i = 0; i < 18; ++i) words[i] = (shift & 8) != 0 ? words[i + 2] : words[i];
#pragma unroll
  for (int i = 0; i < 17; ++i) words[i] = (shift & 4) != 0 ? words[i + 1] : words[i];
#pragma unroll
  for (int i = 0; i < 16; ++i) message[i] = __funnelshift_r(words[i], words[i + 1], shift * 8);
  if (bytes == blake3_tree::kBlockBytes) return;
#pragma unroll
  for (int i = 0; i < 16; ++i) message[i] &= blake3_tree::word_mask(i, bytes);
}

__device__ __forceinline__ HashBlock first_block(const blake3_tree::Mode& mode, uint64_t counter,
                                                 uint32_t flags) {
  HashBlock block;
  memcpy(block.chain, mode.key, sizeof block.chain);
  block.counter_low = counter;
  block.counter_high = counter >> 32;
  block.bytes = blake3_tree::kBlockBytes;
  block.flags = mode.flags | flags;
  return block;
}

// Compresses all of a chunk but its last block, which may turn out to be a root.
__device__ __forceinline__ HashBlock absorb_chunk(const blake3_tree::Mode& mode, ScalarUnit unit,
                                                  const std::byte* source, int bytes,
                                                  uint64_t counter, Readable readable) {
  using namespace blake3_tree;
  HashBlock block = first_block(mode, counter, kChunkStart);
#pragma unroll 1
  for (;; source += kBlockBytes, bytes -= kBlockBytes) {
    load_message(source, lesser(bytes, kBlockBytes), readable, block.message);
    if (bytes <= kBlockBytes) break;
    // With few warps, nothing else would hide the wait for the next block.
    asm volatile("prefetch.global.L1 [%0];" : : "l"(source + kBlockBytes));
    uint32_t result[16];
    compress(block, result, unit);
    memcpy(block.chain, result, sizeof block.chain);
    block.flags = mode.flags;
  }
  block.bytes = bytes;
  block.flags |= kChunkEnd;
  return block;
}

// Writes the first `length` bytes of the block's output, from the block's counter on. The target
// may be in shared memory.
__device__ __forceinline__ void write_output(HashBlock block, ScalarUnit unit, std::byte* target,
                                             int length) {
  const bool has_quads = (reinterpret_cast<uintptr_t>(target) | length) % 16 == 0;
#pragma unroll 1
  for (; length > 0; length -= 64, target += 64, ++block.counter_low) {
    uint32_t result[16];
    blake3_tree::compress(block, result, unit);
#pragma unroll
    for (int quad = 0; quad < 4; ++quad) {
      if (16 * quad >= length) break;
      uint4 words = {result[4 * quad], result[4 * quad + 1], result[4 * quad + 2],
                     result[4 * quad + 3]};
      if (has_quads) {
        store_bits(target + 16 * quad, words);
        continue;
      }
#pragma unroll 1
      for (int i = 16 * quad; i < lesser(16 * quad + 16, length); ++i) {
        target[i] = static_cast<std::byte>(words.x);
        words = {__funnelshift_r(words.x, words.y, 8), __funnelshift_r(words.y, words.z, 8),
                 __funnelshift_r(words.z, words.w, 8), words.w >> 8};
      }
    }
  }
}

}  // namespace thops::cuda
