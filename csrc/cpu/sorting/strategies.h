#pragma once

#include "core/sorting/unique.h"

namespace thops::cpu::THOPS_ISA {

bool fits_ranks(const SortProblem& problem);
void sort_by_ranks(const SortProblem& problem);
// With `splits`, a row is first cut into buckets that fit in cache.
void sort_by_rows(const SortProblem& problem, bool splits);

// Declines if there are too many distinct values.
bool unique_by_hashing(const UniqueProblem& problem);
void unique_by_sorting(const UniqueProblem& problem);

}  // namespace thops::cpu::THOPS_ISA
