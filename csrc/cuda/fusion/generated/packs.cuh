// How generated kernels move elements. Only NVRTC compiles the .cuh files of this folder.
#pragma once

#include "core/fusion/arithmetic.h"

namespace math = thops::fuse::arithmetic;

// Each stored type, with the way to and from its working type
template <class Stored, class Working = Stored>
struct Plain {
  using Bits = Stored;
  static __device__ Working load(Stored bits) { return bits; }
  static __device__ Stored store(Working value) { return static_cast<Stored>(value); }
};

using uint8_format = Plain<unsigned char, int>;
using int8_format = Plain<signed char, int>;
using uint16_format = Plain<unsigned short, int>;
using int16_format = Plain<short, int>;
using uint32_format = Plain<unsigned, long long>;
using uint64_format = Plain<unsigned long long>;
using int32_format = Plain<int>;
using int64_format = Plain<long long>;
using float32_format = Plain<float>;
using float64_format = Plain<double>;

struct bool_format : uint8_format {
  static __device__ int load(Bits bits) { return bits != 0; }
};

struct float16_format {
  using Bits = unsigned short;

  static __device__ float load(Bits bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
  }

  // The instruction drops the sign of a NaN.
  static __device__ float load_with_sign(Bits bits) {
    return __uint_as_float(__float_as_uint(load(bits)) | (bits & 0x8000U) << 16);
  }

  static __device__ Bits store(float value) {
    Bits bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
  }

#if __CUDA_ARCH__ >= 800
  static __device__ unsigned store_pair(float low, float high) {
    unsigned word;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
    return word;
  }
#endif
};

struct bfloat16_format {
  using Bits = unsigned short;

  static __device__ float load(Bits bits) {
    return __uint_as_float(static_cast<unsigned>(bits) << 16);
  }

  static __device__ Bits store(float value) {
#if __CUDA_ARCH__ >= 800
    // The instruction for a single number may run at a quarter of the speed.
    return static_cast<Bits>(store_pair(value, 0));
#else
    const unsigned bits = __float_as_uint(value);
    return value != value ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
  }

#if __CUDA_ARCH__ >= 800
  static __device__ unsigned store_pair(float low, float high) {
    unsigned word;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
    return word;
  }
#endif
};

using Address = unsigned long long;

// The compiler sees by itself that an argument points into global memory. Told so with
// __cvta_global_to_generic, NVRTC 13.0 never finishes some kernels.
template <class Format>
__device__ __forceinline__ typename Format::Bits* global(Address address) {
  return reinterpret_cast<typename Format::Bits*>(address);
}

// Neighbouring elements, which one instruction moves. Narrow ones share a register.
template <class Format, int N>
struct alignas(sizeof(typename Format::Bits) * N < 16 ? sizeof(typename Format::Bits) * N
                                                      : 16) Pack {
  using Bits = typename Format::Bits;
  using Word = std::conditional_t<(sizeof(Bits) < 4 && sizeof(Bits) * N >= 4), unsigned, Bits>;
  static constexpr int kPerWord = sizeof(Word) / sizeof(Bits);

  Word words[N / kPerWord];

  __device__ __forceinline__ Bits operator[](int lane) const {
    if constexpr (kPerWord == 1) {
      return words[lane];
    } else {
      return static_cast<Bits>(words[lane / kPerWord] >> lane % kPerWord * 8 * sizeof(Bits));
    }
  }

  template <class BitsAt>
  static __device__ __forceinline__ Pack of_bits(BitsAt bits_at) {
    Pack pack = {};
#pragma unroll
    for (int lane = 0; lane < N; ++lane) {
      if constexpr (kPerWord == 1) {
        pack.words[lane] = bits_at(lane);
      } else {
        const Word bits = static_cast<std::make_unsigned_t<Bits>>(bits_at(lane));
        pack.words[lane / kPerWord] |= bits << lane % kPerWord * 8 * sizeof(Bits);
      }
    }
    return pack;
  }

  // From the working type
  template <class Working>
  static __device__ __forceinline__ Pack of(const Working* values) {
    if constexpr (kPerWord == 2 && requires { Format::store_pair(0, 0); }) {
      Pack pack;
#pragma unroll
      for (int i = 0; i < N / 2; ++i)
        pack.words[i] = Format::store_pair(values[2 * i], values[2 * i + 1]);
      return pack;
    } else {
      return of_bits([&](int lane) { return Format::store(values[lane]); });
    }
  }

  // Only the first `count` elements exist.
  __device__ __forceinline__ void read(const Bits* source, int count = N) {
    if (count == N) {
      *this = *reinterpret_cast<const Pack*>(source);
    } else {
      gather(source, 1, count);
    }
  }

  template <class Index>
  __device__ __forceinline__ void gather(const Bits* source, Index stride, int count = N) {
    *this = of_bits([&](int lane) { return lane < count ? source[lane * stride] : Bits{}; });
  }

  __device__ __forceinline__ void repeat(Bits bits) {
    *this = of_bits([&](int) { return bits; });
  }

  __device__ __forceinline__ void take(Address word) {
    Bits bits;
    memcpy(&bits, &word, sizeof bits);
    repeat(bits);
  }

  __device__ __forceinline__ void write(Bits* target, int count = N) const {
    if (count == N) {
      *reinterpret_cast<Pack*>(target) = *this;
    } else {
      scatter(target, 1, count);
    }
  }

  template <class Index>
  __device__ __forceinline__ void scatter(Bits* target, Index stride, int count = N) const {
#pragma unroll
    for (int lane = 0; lane < N; ++lane) {
      if (lane < count) target[lane * stride] = (*this)[lane];
    }
  }
};

// Returns the remainder, and leaves the quotient in `rest`. `reciprocal` is 2^64 / size, rounded
// up.
__device__ inline int split(int& rest, int size, unsigned long long reciprocal) {
  const int whole = rest;
  rest = __umul64hi(static_cast<unsigned>(whole), reciprocal);
  return whole - rest * size;
}

__device__ inline long long split(long long& rest, long long size, unsigned long long) {
  const long long whole = rest;
  rest = static_cast<unsigned long long>(whole) / size;
  return whole - rest * size;
}
