#pragma once

#include <cstdint>

#include "core/strides/plan_slices.h"

namespace thops {

// The memory of a tensor with at least one element.
struct Footprint {
  const void* data;
  Layout layout;
  int element_bytes;
};

// Whether two tensors have a byte in common. That is a knapsack problem, so the search gives up
// after a millisecond or so and says yes. Slices of one tensor take a few steps.
bool may_overlap(const Footprint& a, const Footprint& b);

// False if each stride steps over all smaller ones, as in any slice or permutation of a tensor.
bool may_overlap_itself(Layout layout);

}  // namespace thops
