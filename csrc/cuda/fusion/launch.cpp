#include <cstring>
#include <stdexcept>

#include "core/base/arithmetic.h"
#include "cuda/fusion/variant.h"
#include "cuda/runtime/fused_source.h"
#include "cuda/runtime/generated_kernel.h"
#include "cuda/runtime/kernels.h"

namespace thops::cuda {
namespace {

int64_t count_blocks(const FusedProblem& problem, const FusedVariant& variant) {
  if (variant.tiled_dim == 0)
    return ceil_div(problem.count, kFusedThreads * variant.pack * variant.packs);
  int64_t tiles = 1;
  for (int dim = 0; dim < variant.rank; ++dim) tiles *= variant.radix(dim, problem.sizes[dim]);
  return tiles;
}

void fill_arguments(const FusedProblem& problem, const FusedVariant& variant, const FusedWords& at,
                    uint64_t* words) {
  words[FusedWords::kCount] = problem.count;
  for (int dim = 0; dim < at.rank; ++dim) {
    words[at.size(dim)] = problem.sizes[dim];
    words[at.radix(dim)] = variant.radix(dim, problem.sizes[dim]);
    words[at.reciprocal(dim)] = UINT64_MAX / words[at.radix(dim)] + 1;
  }
  for (int i = 0; i < at.outputs; ++i)
    words[at.output(i)] = reinterpret_cast<uintptr_t>(problem.outputs[i]);
  for (int i = 0; i < at.inputs; ++i) {
    const FusedProblem::Input& input = problem.inputs[i];
    words[at.input(i)] = reinterpret_cast<uintptr_t>(input.data);
    if (input.is_by_value)
      std::memcpy(&words[at.input(i)], input.data, width_of(problem.kernel.inputs[i].type));
    for (int dim = 0; dim < at.rank; ++dim) words[at.stride(i, dim)] = input.strides[dim];
  }
}

}  // namespace

std::string fused_source(const FusedProblem& problem, int architecture) {
  return generate_source(problem.kernel, choose_variant(problem, architecture));
}

void fused(Context& context, const FusedProblem& problem) {
  const FusedVariant variant = choose_variant(problem, context.device.architecture);
  const FusedWords positions(problem.kernel, variant.rank);
  const int64_t blocks = count_blocks(problem, variant);
  if (positions.total() > kMaxArgumentWords || blocks > INT32_MAX)
    throw std::runtime_error(
        "thops::fused(): the inputs have too many dims or elements for one CUDA launch");
  void* kernel = *problem.kernel.compiled.get(bytes_as_key(&variant), [&] {
    return GeneratedKernel(generate_source(problem.kernel, variant), "thops_fused",
                           variant.architecture)
        .handle();
  });
  uint64_t words[kMaxArgumentWords];
  fill_arguments(problem, variant, positions, words);
  void* arguments[] = {words};
  GeneratedKernel(kernel).launch(context.stream, static_cast<int>(blocks), kFusedThreads, 0,
                                 arguments);
}

}  // namespace thops::cuda
