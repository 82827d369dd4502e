#include "cpu/kernels.h"

#include "cpu/fold/strategies.h"
#include "cpu/mode/strategies.h"
#include "cpu/permute/strategies.h"
#include "cpu/select/strategies.h"

namespace thops::cpu::THOPS_ISA {

const Kernels kKernels = {
    .instruction_set = THOPS_ISA_NAME,
    .mode = mode,
    .select = select,
    .topk = topk,
    .fold = fold,
    .permute = permute,
};

}  // namespace thops::cpu::THOPS_ISA
