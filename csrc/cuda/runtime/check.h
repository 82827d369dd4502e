#pragma once

#include <cuda_runtime_api.h>

namespace thops::cuda {

// Throws std::runtime_error for anything but success.
void check(cudaError_t status);

// Throws std::runtime_error for a grid with more blocks than CUDA takes.
[[noreturn]] void refuse_grid();

}  // namespace thops::cuda
