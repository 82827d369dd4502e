#pragma once

#include "cuda/runtime/launch.cuh"

// A fallback is queued before the host can know whether it is needed. Its kernels therefore have no
// more blocks than run at once, and cost only their launch unless a flag on the device is raised.
namespace thops::cuda {

struct Gate {
  const uint32_t* flag;  // null if the kernel always runs
  uint32_t blocks;

  // Calls body(block) for this block's share of the grid that was asked for.
  template <class Body>
  __device__ __forceinline__ void for_each_block(Body body) const {
    if (flag != nullptr && *flag == 0) return;
#pragma unroll 1
    for (uint32_t block = blockIdx.x; block < blocks; block += gridDim.x) {
      body(block);
      __syncthreads();
    }
  }
};

template <class... Parameters>
void launch_if(const Context& context, const uint32_t* flag, void (*kernel)(Gate, Parameters...),
               Grid grid, std::type_identity_t<Parameters>... arguments) {
  if (grid.blocks > INT32_MAX) refuse_grid();
  const Gate gate{flag, static_cast<uint32_t>(grid.blocks)};
  if (flag != nullptr) grid.blocks = blocks_that_fit(context, kernel, grid);
  launch(context, kernel, grid, gate, arguments...);
}

// The same for every thread of the block, although another block may raise it meanwhile.
__device__ inline bool is_raised(const uint32_t* flag) {
  return __syncthreads_or(threadIdx.x == 0 && __ldcg(flag) != 0);
}

}  // namespace thops::cuda
