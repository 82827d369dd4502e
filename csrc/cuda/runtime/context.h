#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>

namespace thops::cuda {

struct DeviceLimits {
  int multiprocessors;
  int shared_bytes_per_block;  // with the opt-in beyond 48 KiB
};

// What a kernel needs from the framework. The input's device is current while one exists.
class Context {
 public:
  cudaStream_t stream = nullptr;
  DeviceLimits limits{};

  // Uninitialised memory, aligned to 256 bytes, valid for all work that the operator queues.
  template <class T>
  T* scratch(int64_t count) {
    return static_cast<T*>(allocate(static_cast<size_t>(count) * sizeof(T)));
  }

  // A copy in scratch memory, made without waiting for the stream. A CUDA graph cannot replay it.
  template <class T>
  const T* upload(std::span<const T> items) {
    T* copy = scratch<T>(items.size());
    copy_from_host(copy, items.data(), items.size_bytes());
    return copy;
  }

 protected:
  ~Context() = default;
  virtual void* allocate(size_t bytes) = 0;
  virtual void copy_from_host(void* target, const void* source, size_t bytes) = 0;
};

// Throws std::runtime_error for anything but success.
void check(cudaError_t status);

DeviceLimits query_limits(int device);

// Whether the build has code that the current device can run.
bool has_code_for_device();

struct DeviceModel {
  std::string name;
  int architecture;  // 90 for sm_90
};

DeviceModel query_model(int device);

// The time that the device takes for what `queue_calls` queues. The stream is held up meanwhile, so
// that kernels shorter than their launch are timed too. Waits for the device.
double device_microseconds(Context& context, int calls, const std::function<void()>& queue_calls);

}  // namespace thops::cuda
