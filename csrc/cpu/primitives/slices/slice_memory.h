#pragma once

#include <type_traits>

#include "core/strides/slice_input.h"

namespace thops::cpu {

// The signed integer as wide as an element. Code that only moves elements is compiled for these.
template <class T>
using BitsOf =
    std::conditional_t<sizeof(T) <= 2, std::conditional_t<sizeof(T) == 1, int8_t, int16_t>,
                       std::conditional_t<sizeof(T) == 4, int32_t, int64_t>>;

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
