#pragma once

#include <atomic>

#include "core/filters/bilateral.h"
#include "core/filters/linear.h"
#include "core/filters/rank.h"

// Those that return a bool do nothing, and return false, for a problem that is not theirs.
namespace thops::cpu::THOPS_ISA {

bool mean_of_bytes(const LinearProblem& problem);
bool separable_by_rows(const LinearProblem& problem);
bool dense_by_rows(const LinearProblem& problem);
bool bilateral_by_rows(const BilateralProblem& problem);

// These set `needs_restoring` if they read a -0 or a NaN.
void extremum_by_rows(const RankProblem& problem, bool is_minimum,
                      std::atomic<bool>& needs_restoring);
void rank_by_network(const RankProblem& problem, std::atomic<bool>& needs_restoring);
bool rank_by_walk(const RankProblem& problem, std::atomic<bool>& needs_restoring);

}  // namespace thops::cpu::THOPS_ISA
