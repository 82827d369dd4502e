#pragma once

#include "core/base/entry_points.h"

namespace thops::cpu::THOPS_ISA {

void blake3(const Blake3Problem& problem);
void blake3_list(const Blake3ListProblem& problem);

}  // namespace thops::cpu::THOPS_ISA
