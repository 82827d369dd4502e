#pragma once

#include "core/scans/problem.h"

namespace thops::cpu::THOPS_ISA {

// Whether neighbouring slices are neighbours in the input and in the output.
inline bool has_dense_columns(const SlicePlan& plan) {
  return plan.batch[0].input_stride == 1 && plan.batch[0].output_stride == 1;
}

void scan_by_columns(const ScanProblem& problem);
// For products of floats and sums of the narrower ones, in dense rows of up to this length.
// Declines if a product could leave the range of a double.
inline constexpr int kLongestScannedInLane = kScanRadix * kScanRadix;
bool scan_by_lanes(const ScanProblem& problem);
void scan_by_rows(const ScanProblem& problem);

}  // namespace thops::cpu::THOPS_ISA
