#pragma once

#include <string>

#include "core/base/entry_points.h"
#include "core/base/portability.h"

namespace thops::cuda {

// The CUDA source that fused() would compile for that architecture. It needs no GPU.
THOPS_KERNELS_API std::string fused_source(const FusedProblem& problem, int architecture);

// The same for a program along slices, on a large GPU.
THOPS_KERNELS_API std::string fused_source(const FusedSlicesProblem& problem, int architecture);

}  // namespace thops::cuda
