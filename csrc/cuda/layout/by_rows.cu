// The last dim stays: each thread moves 16 bytes at a time, in the output's order.
#include "cuda/layout/strategies.h"
#include "cuda/primitives/bits.cuh"
#include "cuda/runtime/launch.cuh"

namespace thops::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kUnitsPerThread = 2;

__global__ void __launch_bounds__(kThreads)
    copy_rows(const std::byte* input, std::byte* output,
              const __grid_constant__ IndexMap<kMaxCountedDims> units) {
  const uint32_t first = blockIdx.x * (kThreads * kUnitsPerThread) + threadIdx.x;
  uint4 held[kUnitsPerThread];
  int64_t targets[kUnitsPerThread];
#pragma unroll
  for (int i = 0; i < kUnitsPerThread; ++i) {
    if (first + i * kThreads >= units.count()) continue;
    const Offsets at = units.locate(first + i * kThreads);
    held[i] = load_bits<16>(input + at.input);
    targets[i] = at.output;
  }
#pragma unroll
  for (int i = 0; i < kUnitsPerThread; ++i) {
    if (first + i * kThreads < units.count()) store_bits(output + targets[i], held[i]);
  }
}

}  // namespace

void permute_by_rows(Context& context, const PermuteProblem& problem) {
  IndexMap<kMaxCountedDims> units;
  units.add(problem.plan.run_bytes / 16, 16, 16);
  for (const BatchDim& dim : problem.plan.used_dims()) {
    units.add(dim.size, dim.input_stride, dim.output_stride);
  }
  launch(context, copy_rows, {ceil_div(units.count(), kThreads * kUnitsPerThread), kThreads},
         problem.input, problem.output, units);
}

}  // namespace thops::cuda
