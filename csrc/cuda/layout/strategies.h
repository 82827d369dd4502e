#pragma once

#include "core/layout/permute.h"
#include "cuda/runtime/context.h"

namespace thops::cuda {

// Runs are aligned to 16 bytes, and there are fewer than 2^31 of those units.
void permute_by_rows(Context& context, const PermuteProblem& problem);

// The view is aligned.
void permute_by_channels(Context& context, const PermuteProblem& problem, const ChannelView& view);

// The view's accesses are 4 bytes or more, and no narrower than an element.
void permute_by_tiles(Context& context, const PermuteProblem& problem, const MatrixView& view);

// Any copy.
void permute_by_boxes(Context& context, const PermuteProblem& problem);

}  // namespace thops::cuda
