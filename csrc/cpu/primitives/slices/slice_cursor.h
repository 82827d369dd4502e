#pragma once

#include "core/base/arithmetic.h"
#include "core/strides/slice_plan.h"

namespace thops::cpu {

// Consecutive slices that differ only in their innermost batch dim. `at` is the first's.
struct SliceRun {
  SliceOffsets at;
  int count;
};

// Walks consecutive slices, dividing only where the innermost batch dim wraps around.
class SliceCursor {
 public:
  SliceCursor(const SlicePlan& plan, int64_t first) : plan_(plan), slice_(first) {}

  THOPS_INLINE SliceOffsets next() { return next_run(1).at; }

  // From one slice to `most`.
  THOPS_INLINE SliceRun next_run(int most) {
    if (left_in_run_ == 0) start_run();
    const SliceRun run{at_, most == 1 ? 1 : static_cast<int>(lesser<int64_t>(most, left_in_run_))};
    at_.input += run.count * plan_.batch[0].input_stride;
    at_.output += run.count * plan_.batch[0].output_stride;
    left_in_run_ -= run.count;
    return run;
  }

  // After the end of a run, passes up to `most` more that follow along the second batch dim.
  // Returns how many.
  THOPS_INLINE int skip_runs(int most) {
    const int64_t runs = lesser<int64_t>(most, runs_left_);
    if (runs == 0) return 0;
    runs_left_ -= runs;
    slice_ += runs * plan_.batch[0].size;
    at_.input += runs * plan_.batch[1].input_stride;
    at_.output += runs * plan_.batch[1].output_stride;
    return static_cast<int>(runs);
  }

 private:
  THOPS_INLINE void start_run() {
    const BatchDim& inner = plan_.batch[0];
    const BatchDim& outer = plan_.batch[1];
    if (runs_left_ > 0) {
      --runs_left_;
      at_.input += outer.input_stride - inner.size * inner.input_stride;
      at_.output += outer.output_stride - inner.size * inner.output_stride;
      left_in_run_ = inner.size;
    } else {
      const int64_t run = slice_ == 0 ? 0 : quotient(slice_, inner.size);
      at_ = plan_.locate(slice_);
      left_in_run_ = (run + 1) * inner.size - slice_;
      if (plan_.batch_dims > 1) runs_left_ = outer.size - 1 - run % outer.size;
    }
    slice_ += left_in_run_;
  }

  const SlicePlan& plan_;
  int64_t slice_;  // the first of the next run
  int64_t left_in_run_ = 0;
  int64_t runs_left_ = 0;  // before the second batch dim wraps around too
  SliceOffsets at_{};
};

}  // namespace thops::cpu
