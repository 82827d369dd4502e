#pragma once

#include "core/base/entry_points.h"
#include "cuda/runtime/context.h"

// The CUDA entry points. Each queues its work on the context's stream and returns.
namespace thops::cuda {

#define THOPS_DECLARE(name, Problem) \
  THOPS_KERNELS_API void name(Context& context, const Problem& problem);
THOPS_ENTRY_POINTS(THOPS_DECLARE)
#undef THOPS_DECLARE

}  // namespace thops::cuda
