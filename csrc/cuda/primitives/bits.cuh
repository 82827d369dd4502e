#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "core/base/float_formats.h"

namespace thops::cuda {

// A type of that size which one instruction moves.
template <int Bytes>
using Bits = std::conditional_t<
    Bytes <= 2, std::conditional_t<Bytes == 1, uint8_t, uint16_t>,
    std::conditional_t<Bytes == 4, uint32_t, std::conditional_t<Bytes == 8, uint2, uint4>>>;

// A pack is the 16 bytes of the widest load.
template <class Element>
inline constexpr int kPerPack = sizeof(uint4) / sizeof(Element);

// `lane` must be known at compile time.
template <class Element>
__device__ __forceinline__ Element element_of(uint4 pack, int lane) {
  Element elements[kPerPack<Element>];
  memcpy(elements, &pack, sizeof pack);
  return elements[lane];
}

// The part of a pack that lies before `end`, and then zeros.
__device__ __noinline__ inline uint4 load_cut_pack(const void* pack, const void* end) {
  const auto* bytes = static_cast<const uint8_t*>(pack);
  uint64_t halves[2] = {};
#pragma unroll 1
  for (int i = 0; bytes + i < end; ++i) {
    const uint64_t shifted = uint64_t{bytes[i]} << i % 8 * 8;
    halves[0] |= i < 8 ? shifted : 0;
    halves[1] |= i < 8 ? 0 : shifted;
  }
  uint4 whole;
  memcpy(&whole, halves, sizeof whole);
  return whole;
}

__device__ __forceinline__ uint4 load_pack_before(const void* pack, const void* end) {
  const auto* whole = static_cast<const uint4*>(pack);
  return whole + 1 <= end ? __ldg(whole) : load_cut_pack(pack, end);
}

// Through the read-only cache, which lets the compiler move the load past stores.
template <int Bytes>
__device__ __forceinline__ Bits<Bytes> load_bits(const std::byte* address) {
  return __ldg(reinterpret_cast<const Bits<Bytes>*>(address));
}

template <class T>
__device__ __forceinline__ void store_bits(std::byte* address, T bits) {
  *reinterpret_cast<T*>(address) = bits;
}

// As convert(), for a computed result. The instruction for bfloat16 makes another NaN than a CPU.
template <class To, class From>
__device__ __forceinline__ To round_to(From value) {
#if __CUDA_ARCH__ >= 800
  if constexpr (std::is_same_v<To, BFloat16>) {
    BFloat16 narrow;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(static_cast<float>(value)));
    return narrow;
  }
#endif
  return convert<To>(value);
}

// The bits of `chosen` where `mask` is set, and those of `other` elsewhere. With a constant mask
// the compiler would make two instructions of this.
__device__ __forceinline__ uint32_t choose_bits(uint32_t mask, uint32_t chosen, uint32_t other) {
  uint32_t result;
  asm("lop3.b32 %0, %1, %2, %3, 0xe4;" : "=r"(result) : "r"(chosen), "r"(other), "r"(mask));
  return result;
}

// Adds `amount` if a < b, in two instructions. The compiler would select it first, and take three.
__device__ __forceinline__ void add_if_below(uint32_t& sum, uint32_t amount, uint32_t a,
                                             uint32_t b) {
  asm("{ .reg .pred p; setp.lt.u32 p, %2, %3; @p add.u32 %0, %0, %1; }"
      : "+r"(sum)
      : "r"(amount), "r"(a), "r"(b));
}

__device__ __forceinline__ void add_if_below(uint32_t& sum, uint32_t amount, uint64_t a,
                                             uint64_t b) {
  asm("{ .reg .pred p; setp.lt.u64 p, %2, %3; @p add.u32 %0, %0, %1; }"
      : "+r"(sum)
      : "r"(amount), "l"(a), "l"(b));
}

// a * b + c in one instruction. For constant b, the compiler would add a to c again and again, in
// two.
__device__ __forceinline__ uint64_t multiply_add_wide(uint32_t a, uint32_t b, uint64_t c) {
  uint64_t result;
  asm("mad.wide.u32 %0, %1, %2, %3;" : "=l"(result) : "r"(a), "r"(b), "l"(c));
  return result;
}

// The compiler no longer knows what the word holds.
__device__ __forceinline__ void make_opaque(uint32_t& word) {
  asm volatile("" : "+r"(word));
}

__device__ __forceinline__ void make_opaque(uint64_t& word) {
  asm volatile("" : "+l"(word));
}

// The pack of elements first[0], first[step] and so on. Those past `last` repeat it.
template <class Key>
__device__ __forceinline__ uint4 gather_pack(const Key* first, int64_t step, uint32_t start,
                                             uint32_t last) {
  using Unsigned = std::make_unsigned_t<Key>;
  // In bytes, an address takes two multiply-adds and no shift.
  uint64_t bytes = step * sizeof(Key);
  make_opaque(bytes);
  Unsigned elements[kPerPack<Key>];
#pragma unroll
  for (uint32_t i = 0; i < kPerPack<Key>; ++i) {
    const uint64_t address = reinterpret_cast<uint64_t>(first) + min(start + i, last) * bytes;
    elements[i] = __ldg(reinterpret_cast<const Unsigned*>(address));
  }
  uint4 pack;
  memcpy(&pack, elements, sizeof pack);
  return pack;
}

// The lowest `count` bits: none below 0, and all above 32.
__device__ __forceinline__ uint32_t lowest_bits(int count) {
  return __funnelshift_lc(~0U, 0, max(count, 0));
}

}  // namespace thops::cuda
