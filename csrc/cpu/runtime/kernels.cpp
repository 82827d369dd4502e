#include "cpu/runtime/kernels.h"

#include "cpu/filters/strategies.h"
#include "cpu/folds/strategies.h"
#include "cpu/fusion/strategies.h"
#include "cpu/hashing/strategies.h"
#include "cpu/layout/strategies.h"
#include "cpu/mode/strategies.h"
#include "cpu/selection/strategies.h"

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
