#pragma once

#include "core/filters/bilateral_gradient.h"
#include "core/filters/linear.h"
#include "core/filters/rank_gradient.h"
#include "core/filters/tuning.h"
#include "cuda/runtime/context.h"

namespace thops {
struct PixelBox;
struct StructureProblem;
}  // namespace thops

// Those that return a bool do nothing, and return false, for a problem that is not theirs.
// Weights are on the device, or in the problem.
namespace thops::cuda {

struct MaskPlan;
class SweepQueue;

// Whether one pass should take all three axes, and so load each plane of a window for every result.
bool fuses_planes(const Context& context, const Stencil& stencil);

bool separable_by_tiles(Context& context, const LinearProblem& problem,
                        const CudaSeparableTuning& tuning);
bool separable_by_strips(Context& context, const LinearProblem& problem,
                         const CudaSeparableTuning& tuning);
// `unweighted` has the filter's own axes along which every weight is 1. The pass runs when the
// queue is flushed.
bool separable_by_sweep(Context& context, const LinearProblem& pass, AxisSet unweighted,
                        SweepQueue& queue);
// For a whole filter that is_mean_of_integers.
bool mean_by_sweeps(Context& context, const LinearProblem& problem);
bool dense_by_tiles(Context& context, const LinearProblem& problem);
// These two complete an adjoint, the first that of a long box.
bool border_by_lines(Context& context, const LinearProblem& problem);
bool border_by_edges(Context& context, const LinearProblem& problem);
// For a pass along one axis.
void long_box_by_levels(Context& context, const LinearProblem& pass);

// These take a whole filter, and their results need no restoring.
bool extremum_by_sweeps(Context& context, const RankProblem& problem);

bool rank_by_forgetting(Context& context, const RankProblem& problem);
bool rank_by_slices(Context& context, const RankProblem& problem);
void rank_by_masks(Context& context, const RankProblem& problem, const MaskPlan& plan);

bool sources_by_sweeps(Context& context, const SourcesProblem& problem);
bool sources_by_tiles(Context& context, const SourcesProblem& problem);
bool scatter_by_warps(Context& context, const ScatterProblem& problem);

// `needs_restoring` is a flag on the device, which kernels set if they read a -0 or a NaN. Integers
// have neither, and their flag is null.
void extremum_by_tiles(Context& context, const RankProblem& problem, bool is_minimum,
                       int* needs_restoring);
// The window is along one axis.
void extremum_by_scans(Context& context, const RankProblem& problem, bool is_minimum,
                       int* needs_restoring);
void rank_by_network(Context& context, const RankProblem& problem, int* needs_restoring);
// The output of floats must hold their maximum, as a result that is NaN is left as it is.
void rank_by_brackets(Context& context, const RankProblem& problem, const MaskPlan& plan,
                      int* needs_restoring);

// For a problem whose footprint has runs. The first two are its routers.
void rank_in_footprint(Context& context, const RankProblem& problem);
void sources_in_footprint(Context& context, const SourcesProblem& problem);
bool extremum_by_bits(Context& context, const RankProblem& problem);
void extremum_by_tables(Context& context, const RankProblem& problem);
bool fits_sorted_tiles(const Context& context, const RankProblem& problem);

// These take the runs in the device's memory.
void ranks_by_sorted_tiles(Context& context, const RankProblem& problem, const PixelBox& box);
// It does nothing unless `only_if` is set.
void modes_by_sorted_tiles(Context& context, const RankProblem& problem, const int* only_if);
bool mode_by_taps(Context& context, const RankProblem& problem, int most_passes, int* gave_up);
bool structure_by_taps(Context& context, const StructureProblem& problem);
bool sources_by_taps(Context& context, const SourcesProblem& problem);

// The longest side, along x or y, that extremum_by_tiles takes.
inline constexpr int kMaxTiledExtremum = 32;

bool bilateral_by_tiles(Context& context, const BilateralProblem& problem);

}  // namespace thops::cuda
