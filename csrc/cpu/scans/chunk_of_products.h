#pragma once

#include <optional>

#include "cpu/scans/parts.h"

namespace thops::cpu::THOPS_ISA {

// Scans up to a unit of level 1 in vectors of plain doubles, with the bits that RunningProduct
// gives. Returns its total, or nothing if the factors need their exponents kept apart. `results`
// may be null.
std::optional<RunningProduct::State> multiply_chunk(const ScanProblem& problem, const double* cells,
                                                    int count, const Bases<RunningProduct>& bases,
                                                    double* results);

}  // namespace thops::cpu::THOPS_ISA
