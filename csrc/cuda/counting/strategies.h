#pragma once

#include "core/counting/problem.h"
#include "cuda/runtime/context.h"

namespace thops::cuda {

// Of even bins. They come before any strategy.
void write_edges(Context& context, const HistogramProblem& problem);

void count_in_shared_memory(Context& context, const HistogramProblem& problem);
void count_in_global_memory(Context& context, const HistogramProblem& problem);
void weigh_exactly(Context& context, const HistogramProblem& problem);

}  // namespace thops::cuda
