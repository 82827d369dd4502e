#include <algorithm>
#include <atomic>
#include <stdexcept>

#include "core/base/build_facts.h"
#include "cuda/runtime/caps.h"
#include "cuda/runtime/check.h"
#include "cuda/runtime/device.h"

namespace thops::cuda {
namespace {

constexpr int kMaxDevices = 128;  // torch numbers them with a signed byte

__global__ void probe() {}

}  // namespace

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // or the next call would report this error again
  std::string message = std::string("thops: CUDA error: ") + cudaGetErrorString(status);
  if (status == cudaErrorNoKernelImageForDevice) {
    message += std::string(". It was built with CUDA ") + cuda_of_build() +
               ". Rebuild thops with this GPU's architecture in TORCH_CUDA_ARCH_LIST";
  }
  throw std::runtime_error(message);
}

void refuse_grid() {
  throw std::runtime_error("thops: too many slices for one CUDA grid");
}

const DeviceProperties& properties_of(int device) {
  static std::atomic<const DeviceProperties*> known[kMaxDevices];
  if (const DeviceProperties* found = known[device]) return *found;
  const auto attribute = [&](cudaDeviceAttr which) {
    int value = 0;
    check(cudaDeviceGetAttribute(&value, which, device));
    return value;
  };
  const auto capped = [](uint32_t value, std::optional<uint32_t> cap) {
    return static_cast<int>(std::min(value, cap.value_or(value)));
  };
  const int architecture = 10 * attribute(cudaDevAttrComputeCapabilityMajor) +
                           attribute(cudaDevAttrComputeCapabilityMinor);
  // Threads that race here each make a copy, and all are kept.
  return *(known[device] = new DeviceProperties{
               .architecture = capped(architecture, architecture_cap()),
               .multiprocessors =
                   capped(attribute(cudaDevAttrMultiProcessorCount), multiprocessor_cap()),
               .threads_per_multiprocessor = attribute(cudaDevAttrMaxThreadsPerMultiProcessor),
               .shared_bytes_per_block = capped(attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin),
                                                shared_memory_cap())});
}

bool has_code_for_device() {
  cudaFuncAttributes attributes{};
  if (cudaFuncGetAttributes(&attributes, probe) == cudaSuccess) return true;
  cudaGetLastError();  // or the next call would report this error
  return false;
}

std::string model_name(int device) {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, device));
  return properties.name;
}

}  // namespace thops::cuda
