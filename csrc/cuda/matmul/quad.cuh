#pragma once

namespace thops::cuda {

// Four neighbours in shared memory, which move in loads of 16 bytes.
template <class T>
struct alignas(16) Quad {
  T items[4];
};

template <class T>
__device__ __forceinline__ Quad<T>& quad_at(T* first) {
  return *reinterpret_cast<Quad<T>*>(first);
}

}  // namespace thops::cuda
