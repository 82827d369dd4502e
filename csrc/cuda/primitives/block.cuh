#pragma once

#include <cstdint>

#include "core/base/arithmetic.h"

// The sizes of a block, and its shared memory.
namespace thops::cuda {

inline constexpr int kWarpSize = 32;
inline constexpr unsigned kAllLanes = 0xffffffffU;
inline constexpr int kMaxBlockThreads = 1024;

// Bytes that SharedArena::take<T>(count) uses.
template <class T>
THOPS_INLINE constexpr int64_t shared_bytes_for(int64_t count) {
  return (count * static_cast<int64_t>(sizeof(T)) + 15) & ~int64_t{15};
}

// Carves 16-byte aligned arrays out of a block's dynamic shared memory.
class SharedArena {
 public:
  template <class T>
  __device__ T* take(int count) {
    extern __shared__ __align__(16) unsigned char dynamic_shared[];
    T* array = reinterpret_cast<T*>(dynamic_shared + used_);
    used_ += (count * static_cast<int>(sizeof(T)) + 15) & ~15;
    return array;
  }

 private:
  int used_ = 0;
};

}  // namespace thops::cuda
