#pragma once

#include "core/problems.h"

namespace thops::cpu::THOPS_ISA {

void blake3(const Blake3Problem& problem);
void blake3_list(const Blake3ListProblem& problem);

}  // namespace thops::cpu::THOPS_ISA
