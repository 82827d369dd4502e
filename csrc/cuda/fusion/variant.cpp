#include "cuda/fusion/variant.h"

#include <algorithm>

#include "cuda/primitives/block.h"

namespace thops::cuda {
namespace {

// Past these, unrolling costs the compiler seconds, or the thread its registers.
constexpr int64_t kMaxUnrolledCost = 2048;
constexpr int kMaxBytesInRegisters = 192;

// With room for the indices of the last block's idle threads
bool fits_int(const FusedProblem& problem) {
  constexpr int64_t kLimit = INT32_MAX - (1 << 16);
  const auto last_offset = [&](const FusedProblem::Input& input) {
    int64_t offset = 0;
    for (size_t dim = 0; dim < problem.sizes.size(); ++dim)
      offset += (problem.sizes[dim] - 1) * input.strides[dim];
    return offset;
  };
  return problem.count <= kLimit && std::ranges::all_of(problem.inputs, [&](const auto& input) {
           return last_offset(input) <= kLimit;
         });
}

FusedVariant::Access access_of(const FusedProblem& problem, size_t index, int pack) {
  const FusedProblem::Input& input = problem.inputs[index];
  if (input.is_by_value) return FusedVariant::kByValue;
  if (input.strides[0] == 0) return FusedVariant::kRepeat;
  uint64_t bits =
      reinterpret_cast<uintptr_t>(input.data) / width_of(problem.kernel.inputs[index].type);
  for (size_t dim = 1; dim < problem.sizes.size(); ++dim) bits |= input.strides[dim];
  if (input.strides[0] != 1 || bits % pack != 0) return FusedVariant::kGather;
  return problem.is_dense(input) ? FusedVariant::kDense : FusedVariant::kRows;
}

// Both dims have more than one tile, since `split` takes no radix of 1.
int tiled_dim_of(const FusedProblem& problem, const FusedVariant& variant) {
  const int64_t least = 2 * kTileRows * variant.packs;
  if (problem.sizes[0] <= kTilePacks * variant.pack) return 0;
  for (const FusedProblem::Input& input : problem.inputs) {
    for (int dim = 1; dim < variant.rank; ++dim) {
      if (input.strides[dim] == 1 && input.strides[0] > 1 && problem.sizes[dim] >= least)
        return dim;
    }
  }
  return 0;
}

}  // namespace

FusedVariant choose_variant(const FusedProblem& problem, int architecture) {
  const fuse::Kernel& kernel = problem.kernel;
  const int64_t cost = cost_of(kernel);
  int widest = 1;
  int bytes = 0;
  const auto count_operand = [&](DType type) {
    widest = std::max(widest, width_of(type));
    bytes += width_of(type);
  };
  for (const fuse::Output& output : kernel.outputs) count_operand(output.type);
  for (const fuse::Kernel::Input& input : kernel.inputs) {
    if (!input.is_uniform) count_operand(input.type);
  }

  // Two packs of each operand in flight keep memory busy while other warps compute.
  const auto affordable = std::min<int64_t>(kMaxUnrolledCost / cost, kMaxBytesInRegisters / bytes);
  const auto elements = static_cast<int>(
      floor_pow2(std::clamp<int64_t>(affordable, 1, std::min(2 * kPackBytes / widest, 16))));
  int pack = std::min(kPackBytes / widest, elements);
  while (problem.sizes.size() > 1 && problem.sizes[0] % pack != 0)
    pack /= 2;  // none may span two rows

  FusedVariant variant{};
  variant.architecture = architecture;
  variant.has_wide_index = problem.forces_wide_index || !fits_int(problem);
  variant.rank = problem.sizes.size();
  variant.pack = pack;
  variant.packs = std::min(elements / pack, 4);
  variant.tiled_dim = tiled_dim_of(problem, variant);
  for (size_t i = 0; i < problem.inputs.size(); ++i)
    variant.access[i] = access_of(problem, i, pack);
  return variant;
}

}  // namespace thops::cuda
