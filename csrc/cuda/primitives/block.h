#pragma once

#include <cstdint>

#include "core/base/arithmetic.h"

// The sizes of a block, its shared memory and its loads, which host code needs too.
namespace thops::cuda {

inline constexpr int kWarpSize = 32;
inline constexpr unsigned kAllLanes = 0xffffffffU;
inline constexpr int kMaxBlockThreads = 1024;
inline constexpr int kPackBytes = 16;    // of the widest load
inline constexpr int kSectorBytes = 32;  // the least that memory delivers

// Bytes that SharedArena::take<T>(count) uses.
template <class T>
THOPS_INLINE constexpr int64_t shared_bytes_for(int64_t count) {
  return (count * static_cast<int64_t>(sizeof(T)) + 15) & ~int64_t{15};
}

}  // namespace thops::cuda
