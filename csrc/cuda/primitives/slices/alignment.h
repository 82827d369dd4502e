#pragma once

#include "core/strides/slice_plan.h"
#include "cuda/primitives/block.h"

// A pack is the 16 aligned bytes of the widest load. Kernels load the packs that cover what they
// need, and ignore the rest of them.
namespace thops::cuda {

// The elements that its pack has before this one.
template <class Element>
THOPS_INLINE int lead_of(const Element* element) {
  return reinterpret_cast<uintptr_t>(element) % kPackBytes / sizeof(Element);
}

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

// Past the end of the last slice, whose last element is `reach` after its first.
inline const void* memory_end_of(const SlicePlan& plan, const void* data, int width,
                                 int64_t reach) {
  return static_cast<const char*>(data) + (plan.locate(plan.slices - 1).input + reach + 1) * width;
}

}  // namespace thops::cuda
