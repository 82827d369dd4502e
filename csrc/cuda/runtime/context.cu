#include <stdexcept>
#include <string>

#include "cuda/runtime/context.h"

namespace thops::cuda {
namespace {

__global__ void probe() {}

}  // namespace

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // or the next call would report this error again
  std::string message = std::string("thops: CUDA error: ") + cudaGetErrorString(status);
  if (status == cudaErrorNoKernelImageForDevice) {
    message += ". Rebuild thops with this GPU's architecture in TORCH_CUDA_ARCH_LIST";
  }
  throw std::runtime_error(message);
}

DeviceLimits query_limits(int device) {
  DeviceLimits limits{};
  check(cudaDeviceGetAttribute(&limits.multiprocessors, cudaDevAttrMultiProcessorCount, device));
  check(cudaDeviceGetAttribute(&limits.shared_bytes_per_block,
                               cudaDevAttrMaxSharedMemoryPerBlockOptin, device));
  return limits;
}

bool has_code_for_device() {
  cudaFuncAttributes attributes{};
  if (cudaFuncGetAttributes(&attributes, probe) == cudaSuccess) return true;
  cudaGetLastError();  // or the next call would report this error
  return false;
}

DeviceModel query_model(int device) {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, device));
  return {properties.name, 10 * properties.major + properties.minor};
}

}  // namespace thops::cuda
