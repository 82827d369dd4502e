#pragma once

#include "cuda/runtime/launch.cuh"

// A fallback is queued before the host can know whether it is needed. Its kernels therefore have
// few blocks, and cost little more than their launch unless a flag on the device is raised.
namespace thops::cuda {

// The same for every thread of the block, although another block may raise it meanwhile.
__device__ inline bool is_raised(const uint32_t* flag) {
  return __syncthreads_or(threadIdx.x == 0 && __ldcg(flag) != 0);
}

struct Gate {
  const uint32_t* flag;  // null if the kernel always runs
  bool opens_if_raised;
  uint32_t blocks;

  // Calls body(block) for this block's share of the grid that was asked for.
  template <class Body>
  __device__ __forceinline__ void for_each_block(Body body) const {
    if (flag != nullptr && is_raised(flag) != opens_if_raised) return;
#pragma unroll 1
    for (uint32_t block = blockIdx.x; block < blocks; block += gridDim.x) {
      body(block);
      __syncthreads();
    }
  }
};

template <bool OpensIfRaised = true, class... Parameters>
void launch_if(const Context& context, const uint32_t* flag, void (*kernel)(Gate, Parameters...),
               Grid grid, std::type_identity_t<Parameters>... arguments) {
  // With one wave, every multiprocessor would wait for the slowest.
  constexpr int kWaves = 4;
  if (grid.blocks > INT32_MAX) refuse_grid();
  const Gate gate{flag, OpensIfRaised, static_cast<uint32_t>(grid.blocks)};
  if (flag != nullptr)
    grid.blocks = lesser<int64_t>(grid.blocks, kWaves * blocks_that_fit(context, kernel, grid));
  launch(context, kernel, grid, gate, arguments...);
}

}  // namespace thops::cuda
