#pragma once

#include "core/strides/slice_plan.h"

namespace thops {

// The source of a fold whose elements are those of a tensor.
template <class ElementType>
struct StridedSource {
  using Element = ElementType;

  SlicePlan plan;
  SlicePlan positions;  // as in PlannedSlices
  const Element* data;

  THOPS_INLINE bool has_one_stride() const { return positions.batch_dims == 1; }

  THOPS_INLINE int64_t offset_of(int64_t position) const {
    return has_one_stride() ? position * plan.stride : positions.locate(position).input;
  }

  // The test folds away where a rule asks for the first element, and the divisions with it.
  THOPS_INLINE Element element(SliceOffsets at, int64_t position) const {
    return data[at.input + (position == 0 ? 0 : offset_of(position))];
  }
};

}  // namespace thops
