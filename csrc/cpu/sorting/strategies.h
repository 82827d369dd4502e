#pragma once

#include "core/sorting/unique.h"

namespace thops::cpu::THOPS_ISA {

inline constexpr int kLongestSortedColumn = 64;
void sort_by_columns(const SortProblem& problem);

// These take dense rows. For the last two, there may be gaps between them.
void sort_by_lanes(const SortProblem& problem);
void sort_by_rows(const SortProblem& problem);
void sort_by_buckets(const SortProblem& problem);

// Takes any layout, with the help of one of those.
void sort_through_tiles(const SortProblem& problem, void (*sort_dense)(const SortProblem&));

// Declines if the keys span too large a range.
bool unique_by_counting(const UniqueProblem& problem);
// Declines if there are too many distinct values.
bool unique_by_hashing(const UniqueProblem& problem);
void unique_by_sorting(const UniqueProblem& problem);

// Declines if the ranges of the columns need more than a word's bits together.
bool join_by_packing(const JoinProblem& problem);
void join_by_splitting(const JoinProblem& problem);

}  // namespace thops::cpu::THOPS_ISA
