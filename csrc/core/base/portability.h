#pragma once

// Code in core/ is compiled by the host compiler and by nvcc. Kernels depend on it being inlined:
// an array that escapes into a call leaves the registers.
#ifdef __CUDACC__
#define THOPS_INLINE __host__ __device__ __forceinline__
#else
#define THOPS_INLINE inline __attribute__((always_inline))
#endif

// The same promise for a lambda; it goes after the parameter list.
#define THOPS_INLINE_LAMBDA __attribute__((always_inline))

// Marks what the binding calls in cpu/ and cuda/. The kernel library hides the rest of them.
#define THOPS_KERNELS_API __attribute__((visibility("default")))
