#pragma once

#include "core/mode.h"
#include "cuda/context.h"

// The CUDA entry points. Each queues its work on the context's stream and returns.
namespace thops::cuda {

void mode(Context& context, const ModeProblem& problem);

}  // namespace thops::cuda
