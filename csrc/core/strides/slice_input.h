#pragma once

#include <cstdint>

#include "core/base/dtype.h"
#include "core/primitives/ordered_key.h"
#include "core/strides/slice_plan.h"

namespace thops {

// Order statistics count and index in 32 bits, which is what shared-memory atomics are fast at.
inline constexpr int64_t kMaxOrderedSliceLength = UINT32_MAX;

// Part of a slice that lies in one piece of memory: the elements at positions [begin, end).
template <class Element>
struct Segment {
  const Element* first;
  int64_t begin;
  int64_t end;
};

// The input of a reduction, as ops/ hands it to a device.
struct SliceInput {
  SlicePlan plan;
  const void* data;
  DType dtype;

  // Only selection takes the rest.
  bool takes_magnitudes = false;
  // In place of `data`, for one slice at unit stride that is spread over several tensors. None is
  // empty.
  const Segment<void>* segments = nullptr;
  int64_t segment_count = 0;
};

// The same input, for kernels that work on ordered keys.
template <class Key>
struct KeyedSlices {
  SlicePlan plan;
  const Key* data;
  KeyCodec<Key> codec;
  const Segment<void>* segments;
  int segment_count;

  explicit KeyedSlices(const SliceInput& input)
      : plan(input.plan),
        data(static_cast<const Key*>(input.data)),
        codec(input.dtype),
        segments(input.segments),
        segment_count(static_cast<int>(input.segment_count)) {
    if (input.takes_magnitudes) codec.take_magnitudes();
  }

  THOPS_INLINE uint32_t length() const { return static_cast<uint32_t>(plan.length); }

  THOPS_INLINE bool is_in_one_piece() const { return segment_count == 0; }

  // The one that holds `position`, or the nearest.
  THOPS_INLINE Segment<Key> segment_at(SliceOffsets at, int64_t position) const {
    if (is_in_one_piece()) return {data + at.input, 0, plan.length};
    int low = 0;
    for (int high = segment_count - 1; low < high;) {
      const int middle = (low + high) / 2;
      if (position < segments[middle].end) {
        high = middle;
      } else {
        low = middle + 1;
      }
    }
    return {static_cast<const Key*>(segments[low].first), segments[low].begin, segments[low].end};
  }

  THOPS_INLINE const Key* address_of(SliceOffsets at, int64_t position) const {
    const Segment<Key> segment = segment_at(at, position);
    return segment.first + (position - segment.begin) * plan.stride;
  }

  // The original bits of element `index` of a slice, given its key.
  THOPS_INLINE Key bits_at(SliceOffsets at, int64_t index, Key key) const {
    return codec.bits_of(key, [&] { return *address_of(at, index); });
  }
};

}  // namespace thops
