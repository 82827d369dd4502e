#pragma once

#include <atomic>

#include "core/base/entry_points.h"
#include "core/filters/bilateral_gradient.h"
#include "core/filters/linear.h"
#include "core/filters/rank_gradient.h"

// Those that return a bool do nothing, and return false, for a problem that is not theirs.
namespace thops::cpu::THOPS_ISA {

void gaussian_weights(const GaussianProblem& problem);
void linear_filter(const LinearProblem& problem);
void weight_gradient(const WeightGradientProblem& problem);
void rank_filter(const RankProblem& problem);
void find_sources(const SourcesProblem& problem);
void scatter_to_sources(const ScatterProblem& problem);
void bilateral_filter(const BilateralProblem& problem);
void bilateral_gradient(const BilateralGradientProblem& problem);

bool mean_of_bytes(const LinearProblem& problem);
bool linear_by_rows(const LinearProblem& problem);
bool bilateral_by_rows(const BilateralProblem& problem);

// These set `met_lossy` if they read a -0 or a NaN.
void extremum_by_rows(const RankProblem& problem, bool is_minimum, std::atomic<bool>& met_lossy);
void rank_by_network(const RankProblem& problem, std::atomic<bool>& met_lossy);
bool rank_by_walk(const RankProblem& problem, std::atomic<bool>& met_lossy);

}  // namespace thops::cpu::THOPS_ISA
