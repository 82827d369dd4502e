#pragma once

#include <cstddef>
#include <cstdint>

#include "core/base/portability.h"

// The binding includes this file, and must compile without the CUDA toolkit's headers.
struct CUstream_st;

namespace thops::cuda {

struct DeviceProperties {
  int architecture;  // 90 for sm_90
  int multiprocessors;
  int threads_per_multiprocessor;
  int shared_bytes_per_block;  // with the opt-in beyond 48 KiB
};

// What a kernel needs from the framework. The input's device is current while one exists.
class Context {
 public:
  CUstream_st* stream = nullptr;
  DeviceProperties device{};

  // Uninitialised memory, aligned to 256 bytes, valid for all work that the operator queues.
  template <class T>
  T* scratch(int64_t count) {
    return static_cast<T*>(allocate(static_cast<size_t>(count) * sizeof(T)));
  }

 protected:
  ~Context() = default;
  virtual void* allocate(size_t bytes) = 0;
};

// The threads that the device can hold at once.
inline int64_t resident_threads(const Context& context) {
  return int64_t{context.device.multiprocessors} * context.device.threads_per_multiprocessor;
}

// Set aside for a kernel's __shared__ variables, which count against the same limit.
inline constexpr int kStaticSharedBytes = 4096;

inline int dynamic_shared_limit(const Context& context) {
  return context.device.shared_bytes_per_block - kStaticSharedBytes;
}

}  // namespace thops::cuda
