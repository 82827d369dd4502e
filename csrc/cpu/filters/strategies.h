#pragma once

#include <atomic>

#include "core/filters/bilateral.h"
#include "core/filters/linear.h"
#include "core/filters/rank_gradient.h"

namespace thops {
struct PixelBox;
}

// Those that return a bool do nothing, and return false, for a problem that is not theirs.
namespace thops::cpu::THOPS_ISA {

bool mean_by_rows(const LinearProblem& problem);
bool separable_by_rows(const LinearProblem& problem);
bool dense_by_rows(const LinearProblem& problem);
// Adds to an adjoint what falls on the border. `filter` runs a problem that has none.
bool border_by_slabs(const LinearProblem& problem, void (*filter)(const LinearProblem&));
bool bilateral_by_rows(const BilateralProblem& problem);

// These set `needs_restoring` if they read a -0 or a NaN.
void extremum_by_rows(const RankProblem& problem, std::atomic<bool>& needs_restoring);
void rank_by_network(const RankProblem& given, std::atomic<bool>& needs_restoring);
bool fits_buckets(const RankProblem& problem);
void rank_by_buckets(const RankProblem& given, std::atomic<bool>& needs_restoring);
bool rank_by_walk(const RankProblem& problem, std::atomic<bool>& needs_restoring);

// For a problem whose footprint has runs. The first two are its routers.
void rank_in_footprint(const RankProblem& problem);
void sources_in_footprint(const SourcesProblem& problem);
void extremum_by_runs(const RankProblem& problem, std::atomic<bool>& needs_restoring);
void extremum_by_bits(const RankProblem& problem);
bool fits_counting(const RankProblem& problem);
bool counting_pays(const RankProblem& problem);
void rank_by_counting(const RankProblem& problem, std::atomic<bool>& needs_restoring);
void restore_in_footprint(const RankProblem& problem);
void by_sorted_tiles(const RankProblem& problem, const PixelBox& box, bool finds_modes,
                     std::atomic<bool>& needs_restoring);

// Gives each result of zero or NaN the bits of the first such element of its window.
void restore_by_rows(const RankProblem& problem);

// For 1-byte dtypes.
bool fits_histograms(const RankProblem& problem);
void rank_by_histograms(const RankProblem& problem);

bool fits_source_sweep(const SourcesProblem& problem);
void sources_by_sweep(const SourcesProblem& problem);
bool sources_by_rows(const SourcesProblem& given);
// Under a circular border, the pixels of its edges get their terms in another order than they
// should.
void scatter_by_ranges(const ScatterProblem& problem);

}  // namespace thops::cpu::THOPS_ISA
