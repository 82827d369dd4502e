#pragma once

#include "core/problems.h"

namespace thops::cpu::THOPS_ISA {

void fused(const FusedProblem& problem);

}  // namespace thops::cpu::THOPS_ISA
