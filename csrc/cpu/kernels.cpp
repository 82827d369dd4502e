#include "cpu/kernels.h"

#include "cpu/mode/strategies.h"

namespace thops::cpu::THOPS_ISA {

const Kernels kKernels = {
    .instruction_set = THOPS_ISA_NAME,
    .mode = mode,
};

}  // namespace thops::cpu::THOPS_ISA
