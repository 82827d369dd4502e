#pragma once

// Every entry point of the kernels, with the problem that it solves. Both devices define each one
// in a router, and ops/ reaches it by the type of the problem.
// clang-format off
#define THOPS_ENTRY_POINTS(entry)                     \
  entry(mode, ModeProblem)                            \
  entry(select, SelectProblem)                        \
  entry(topk, TopKProblem)                            \
  entry(add_in_order, AdditionProblem)                \
  entry(fold, FoldProblem)                            \
  entry(scan, ScanProblem)                            \
  entry(sort, SortProblem)                            \
  entry(join_keys, JoinProblem)                       \
  entry(count_bins, HistogramProblem)                 \
  entry(find_distinct, UniqueProblem)                 \
  entry(sort_into_groups, GroupingProblem)            \
  entry(fold_groups, GroupFoldProblem)                \
  entry(select_in_groups, GroupSelectProblem)         \
  entry(permute, PermuteProblem)                      \
  entry(gaussian_weights, GaussianProblem)            \
  entry(linear_filter, LinearProblem)                 \
  entry(filter_samples, SamplesProblem)               \
  entry(weight_gradient, WeightGradientProblem)       \
  entry(rank_filter, RankProblem)                     \
  entry(mode_filter, ModeFilterProblem)               \
  entry(structured_extremum, StructureProblem)        \
  entry(find_sources, SourcesProblem)                 \
  entry(scatter_to_sources, ScatterProblem)           \
  entry(bilateral_filter, BilateralProblem)           \
  entry(bilateral_gradient, BilateralGradientProblem) \
  entry(find_regions, RegionProblem)                  \
  entry(distance_transform, DistanceProblem)          \
  entry(blake3, Blake3Problem)                        \
  entry(blake3_list, Blake3ListProblem)               \
  entry(matmul, MatmulProblem)                        \
  entry(fused, FusedProblem)                          \
  entry(fused_slices, FusedSlicesProblem)
// clang-format on

// The problems are only declared, so that a change to one does not rebuild the other families.
namespace thops {

#define THOPS_DECLARE_PROBLEM(name, Problem) struct Problem;
THOPS_ENTRY_POINTS(THOPS_DECLARE_PROBLEM)
#undef THOPS_DECLARE_PROBLEM

}  // namespace thops
