#pragma once

#include "cuda/primitives/block.h"

namespace thops::cuda {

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
