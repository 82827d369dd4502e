#pragma once

#include "core/strides/slice_plan.h"

// A pack is the 16 aligned bytes of the widest load. Kernels load the packs that cover what they
// need, and ignore the rest of them.
namespace thops::cuda {

inline constexpr int kPackBytes = 16;

// The most elements that a pack has before a start, if starts are `data` plus multiples of the
// strides that are or-ed together in `strides`.
inline int64_t longest_lead(const void* data, int64_t strides, int width) {
  const uintptr_t steps = reinterpret_cast<uintptr_t>(data) | strides * width | kPackBytes;
  return static_cast<int64_t>(kPackBytes - (steps & -steps)) / width;
}

inline int64_t batch_strides(const SlicePlan& plan, int first_dim = 0) {
  int64_t strides = 0;
  for (int dim = first_dim; dim < plan.batch_dims; ++dim) strides |= plan.batch[dim].input_stride;
  return strides;
}

// From the start of the first slice to that of the last.
inline int64_t batch_extent(const SlicePlan& plan) {
  return plan.locate(plan.slices - 1).input;
}

}  // namespace thops::cuda
