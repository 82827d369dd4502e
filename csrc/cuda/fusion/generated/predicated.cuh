// Loads and stores that may be left out. With a branch instead, the compiler would work out each
// address anew inside it, and could not mix the steps before it with those after.
#pragma once

#include <type_traits>

#include "cuda/fusion/generated/seat.cuh"

// What one instruction moves
template <int Bytes>
using Unit = std::conditional_t<
    Bytes <= 2, std::conditional_t<Bytes == 1, unsigned char, unsigned short>,
    std::conditional_t<Bytes == 4, unsigned, std::conditional_t<Bytes == 8, uint2, uint4>>>;

// It gives zeros if the condition does not hold. The memory must not change during the kernel.
template <class T>
__device__ __forceinline__ T load_if(bool condition, const T* source) {
  using Registers = std::conditional_t<sizeof(T) == 1, unsigned short, T>;
  Registers unit = {};
#define THOPS_LOAD(kind, registers, condition_at, source_at, ...)                               \
  asm("{ .reg .pred p; setp.ne.u32 p, " condition_at ", 0; @p ld.global.nc." kind " " registers \
      ", [" source_at "]; }"                                                                    \
      : __VA_ARGS__                                                                             \
      : "r"(unsigned{condition}), "l"(source))
  if constexpr (sizeof(T) == 1) {
    THOPS_LOAD("u8", "%0", "%1", "%2", "+h"(unit));
  } else if constexpr (sizeof(T) == 2) {
    THOPS_LOAD("b16", "%0", "%1", "%2", "+h"(unit));
  } else if constexpr (sizeof(T) == 4) {
    THOPS_LOAD("b32", "%0", "%1", "%2", "+r"(unit));
  } else if constexpr (sizeof(T) == 8) {
    THOPS_LOAD("v2.b32", "{%0, %1}", "%2", "%3", "+r"(unit.x), "+r"(unit.y));
  } else {
    THOPS_LOAD("v4.b32", "{%0, %1, %2, %3}", "%4", "%5", "+r"(unit.x), "+r"(unit.y), "+r"(unit.z),
               "+r"(unit.w));
  }
#undef THOPS_LOAD
  return static_cast<T>(unit);
}

template <bool IsShared, class T>
__device__ __forceinline__ void store_if(bool condition, T* target, T unit) {
#define THOPS_STORE_IN(space, constraint, address, instruction, ...)                      \
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0; @p st." space "." instruction "; }" \
               :                                                                          \
               : "r"(unsigned{condition}), constraint(address), __VA_ARGS__)
#define THOPS_STORE(...)                                                \
  if constexpr (IsShared) {                                             \
    THOPS_STORE_IN("shared", "r", shared_address(target), __VA_ARGS__); \
  } else {                                                              \
    THOPS_STORE_IN("global", "l", target, __VA_ARGS__);                 \
  }
  if constexpr (sizeof(T) == 1) {
    THOPS_STORE("b8 [%1], %2", "r"(unsigned{unit}))
  } else if constexpr (sizeof(T) == 2) {
    THOPS_STORE("b16 [%1], %2", "h"(unit))
  } else if constexpr (sizeof(T) == 4) {
    THOPS_STORE("b32 [%1], %2", "r"(unit))
  } else if constexpr (sizeof(T) == 8) {
    THOPS_STORE("v2.b32 [%1], {%2, %3}", "r"(unit.x), "r"(unit.y))
  } else {
    THOPS_STORE("v4.b32 [%1], {%2, %3, %4, %5}", "r"(unit.x), "r"(unit.y), "r"(unit.z), "r"(unit.w))
  }
#undef THOPS_STORE
#undef THOPS_STORE_IN
}
