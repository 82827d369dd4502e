#pragma once

#include <type_traits>

#include "core/strides/slice_input.h"

namespace thops::cpu {

// The elements of all slices of a plan.
template <class T>
struct SliceMemory {
  const SlicePlan& plan;
  const T* data;
  // A wide load may take in elements that it does not need, but none from this offset on.
  int64_t extent;

  SliceMemory(const SlicePlan& plan, const T* data)
      : plan(plan), data(data), extent(1 + (plan.length - 1) * plan.stride) {
    for (int dim = 0; dim < plan.batch_dims; ++dim)
      extent += (plan.batch[dim].size - 1) * plan.batch[dim].input_stride;
  }

  explicit SliceMemory(const KeyedSlices<T>& input) : SliceMemory(input.plan, input.data) {}
};

}  // namespace thops::cpu
