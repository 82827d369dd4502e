// The part of every generated kernel that is not its program. Only NVRTC compiles it.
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
};

struct bfloat16_format {
  using Bits = unsigned short;

  static __device__ float load(Bits bits) {
    return __uint_as_float(static_cast<unsigned>(bits) << 16);
  }

  static __device__ Bits store(float value) {
#if __CUDA_ARCH__ >= 800
    Bits bits;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
#else
    const unsigned bits = __float_as_uint(value);
    return value != value ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
  }
};

// Neighbouring elements, which one instruction moves
template <class Format, int N>
struct alignas(sizeof(typename Format::Bits) * N) Pack {
  using Bits = typename Format::Bits;
  using Address = unsigned long long;

  Bits at[N];

  // Only the first `count` elements exist.
  template <class Index>
  __device__ void read(Address base, Index offset, int count) {
    if (count == N) {
      *this = *reinterpret_cast<const Pack*>(global(base) + offset);
    } else {
      gather(base, offset, Index(1), count);
    }
  }

  template <class Index>
  __device__ void gather(Address base, Index offset, Index stride, int count) {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (i < count) at[i] = global(base)[offset + i * stride];
    }
  }

  template <class Index>
  __device__ void repeat(Address base, Index offset, int count) {
    if (count > 0) fill(global(base)[offset]);
  }

  __device__ void take(Address word) {
    Bits bits;
    memcpy(&bits, &word, sizeof bits);
    fill(bits);
  }

  template <class Index>
  __device__ void write(Address base, Index offset, int count) const {
    Bits* target = global(base) + offset;
    if (count == N) {
      *reinterpret_cast<Pack*>(target) = *this;
      return;
    }
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (i < count) target[i] = at[i];
    }
  }

 private:
  static __device__ Bits* global(Address address) {
    return static_cast<Bits*>(__cvta_global_to_generic(address));
  }

  __device__ void fill(Bits bits) {
#pragma unroll
    for (int i = 0; i < N; ++i) at[i] = bits;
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
