#pragma once

#include <cuda_runtime_api.h>

namespace thops::cuda {

// Throws std::runtime_error for anything but success.
void check(cudaError_t status);

}  // namespace thops::cuda
