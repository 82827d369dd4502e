#pragma once

#include <cstdint>

#include "core/base/arithmetic.h"

// The sizes of a block and of its shared memory, which host code needs too.
namespace thops::cuda {

inline constexpr int kWarpSize = 32;
inline constexpr unsigned kAllLanes = 0xffffffffU;
inline constexpr int kMaxBlockThreads = 1024;

// Bytes that SharedArena::take<T>(count) uses.
template <class T>
THOPS_INLINE constexpr int64_t shared_bytes_for(int64_t count) {
  return (count * static_cast<int64_t>(sizeof(T)) + 15) & ~int64_t{15};
}

}  // namespace thops::cuda
