#pragma once

#include "core/matmul/problem.h"

namespace thops::cpu::THOPS_ISA {

inline constexpr int kMostStreamedRows = 8;

void multiply_by_dots(const MatmulProblem& problem);
void multiply_by_streams(const MatmulProblem& problem);
void multiply_by_tiles(const MatmulProblem& problem);

}  // namespace thops::cpu::THOPS_ISA
