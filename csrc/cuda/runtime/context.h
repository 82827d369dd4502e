#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>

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

// Only the first call for a device asks the driver.
THOPS_KERNELS_API const DeviceProperties& properties_of(int device);

THOPS_KERNELS_API std::string model_name(int device);

// Whether the build has code that the current device can run.
THOPS_KERNELS_API bool has_code_for_device();

// The time that the device takes for what `queue_calls` queues. The stream is held up meanwhile, so
// that kernels shorter than their launch are timed too. Waits for the device.
THOPS_KERNELS_API double device_microseconds(Context& context, int calls,
                                             const std::function<void()>& queue_calls);

}  // namespace thops::cuda
