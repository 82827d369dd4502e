#pragma once

#include "core/strides/slice_plan.h"

namespace thops::cpu {

// Walks consecutive slices, dividing only where the innermost batch dim wraps around.
class SliceCursor {
 public:
  SliceCursor(const SlicePlan& plan, int64_t first) : plan_(plan), slice_(first) {}

  THOPS_INLINE SliceOffsets next() {
    if (left_in_run_ == 0) {
      at_ = plan_.locate(slice_);
      left_in_run_ = plan_.batch[0].size - (slice_ == 0 ? 0 : slice_ % plan_.batch[0].size);
      slice_ += left_in_run_;
    }
    const SliceOffsets current = at_;
    at_.input += plan_.batch[0].input_stride;
    at_.output += plan_.batch[0].output_stride;
    --left_in_run_;
    return current;
  }

 private:
  const SlicePlan& plan_;
  int64_t slice_;  // the first of the next run
  int64_t left_in_run_ = 0;
  SliceOffsets at_{};
};

}  // namespace thops::cpu
