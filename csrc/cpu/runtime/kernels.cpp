#include "cpu/runtime/kernels.h"

namespace thops::cpu::THOPS_ISA {

#define THOPS_ADDRESS(name, Problem) name,
const Kernels kKernels = {THOPS_ISA_NAME, THOPS_ENTRY_POINTS(THOPS_ADDRESS)};

}  // namespace thops::cpu::THOPS_ISA
