#pragma once

#include "core/base/entry_points.h"

namespace thops::cpu::THOPS_ISA {

void fused(const FusedProblem& problem);

}  // namespace thops::cpu::THOPS_ISA
