#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace thops::cuda {

// A type of that size which one instruction moves.
template <int Bytes>
using Bits = std::conditional_t<
    Bytes <= 2, std::conditional_t<Bytes == 1, uint8_t, uint16_t>,
    std::conditional_t<Bytes == 4, uint32_t, std::conditional_t<Bytes == 8, uint2, uint4>>>;

// Through the read-only cache, which lets the compiler move the load past stores.
template <int Bytes>
__device__ __forceinline__ Bits<Bytes> load_bits(const std::byte* address) {
  return __ldg(reinterpret_cast<const Bits<Bytes>*>(address));
}

template <class T>
__device__ __forceinline__ void store_bits(std::byte* address, T bits) {
  *reinterpret_cast<T*>(address) = bits;
}

}  // namespace thops::cuda
