#pragma once

#include "core/base/entry_points.h"
#include "core/folds/problem.h"
#include "core/mode/problem.h"
#include "core/selection/select.h"
#include "core/selection/topk.h"

namespace thops::cpu {

// The CPU entry points of one instruction set.
struct Kernels {
  const char* instruction_set;
  void (*mode)(const ModeProblem&);
  void (*select)(const SelectProblem&);
  void (*topk)(const TopKProblem&);
  void (*fold)(const FoldProblem&);
  void (*permute)(const PermuteProblem&);
  void (*gaussian_weights)(const GaussianProblem&);
  void (*linear_filter)(const LinearProblem&);
  void (*weight_gradient)(const WeightGradientProblem&);
  void (*rank_filter)(const RankProblem&);
  void (*find_sources)(const SourcesProblem&);
  void (*scatter_to_sources)(const ScatterProblem&);
  void (*bilateral_filter)(const BilateralProblem&);
  void (*bilateral_gradient)(const BilateralGradientProblem&);
  void (*blake3)(const Blake3Problem&);
  void (*blake3_list)(const Blake3ListProblem&);
  void (*fused)(const FusedProblem&);
};

// Those of the best instruction set that torch allows.
const Kernels& kernels();

namespace baseline {
extern const Kernels kKernels;
}
namespace avx2 {
extern const Kernels kKernels;
}
namespace avx512 {
extern const Kernels kKernels;
}

}  // namespace thops::cpu
