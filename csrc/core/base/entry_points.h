#pragma once

// Declared only, so that a change to one family's problem does not rebuild the others.
namespace thops {

struct BilateralGradientProblem;
struct BilateralProblem;
struct Blake3ListProblem;
struct Blake3Problem;
struct FusedProblem;
struct GaussianProblem;
struct LinearProblem;
struct PermuteProblem;
struct RankProblem;
struct ScatterProblem;
struct SourcesProblem;
struct WeightGradientProblem;

}  // namespace thops
