#pragma once

#include <cstdint>

#include "core/base/dtype.h"
#include "core/primitives/ordered_key.h"
#include "core/strides/slice_plan.h"

namespace thops {

// Order statistics count and index in 32 bits, which is what shared-memory atomics are fast at.
inline constexpr int64_t kMaxOrderedSliceLength = UINT32_MAX;

// The input of a reduction, as ops/ hands it to a device.
struct SliceInput {
  SlicePlan plan;
  const void* data;
  DType dtype;
};

// The same input, for kernels that work on ordered keys.
template <class Key>
struct KeyedSlices {
  SlicePlan plan;
  const Key* data;
  KeyCodec<Key> codec;

  explicit KeyedSlices(const SliceInput& input)
      : plan(input.plan), data(static_cast<const Key*>(input.data)), codec(input.dtype) {}

  THOPS_INLINE uint32_t length() const { return static_cast<uint32_t>(plan.length); }

  // The original bits of element `index` of a slice, given its key.
  THOPS_INLINE Key bits_at(SliceOffsets at, int64_t index, Key key) const {
    return codec.bits_of(key, data + at.input + index * plan.stride);
  }
};

}  // namespace thops
