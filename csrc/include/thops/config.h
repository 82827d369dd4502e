#pragma once

#include <string>

#include "thops/api.h"

namespace thops {

// Whether the library was built with its CUDA kernels.
THOPS_API bool has_cuda();

// The versions, the CPU instruction set in use and the CUDA architectures, as "name: value" lines.
THOPS_API std::string show_config();

}  // namespace thops
