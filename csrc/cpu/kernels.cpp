#include "cpu/kernels.h"

#include "cpu/blake3/strategies.h"
#include "cpu/filter/strategies.h"
#include "cpu/fold/strategies.h"
#include "cpu/fuse/strategies.h"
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
    .gaussian_weights = gaussian_weights,
    .linear_filter = linear_filter,
    .weight_gradient = weight_gradient,
    .rank_filter = rank_filter,
    .find_sources = find_sources,
    .scatter_to_sources = scatter_to_sources,
    .bilateral_filter = bilateral_filter,
    .bilateral_gradient = bilateral_gradient,
    .blake3 = blake3,
    .blake3_list = blake3_list,
    .fused = fused,
};

}  // namespace thops::cpu::THOPS_ISA
