#pragma once

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "cuda/primitives/shared_arena.cuh"
#include "cuda/runtime/check.h"
#include "cuda/runtime/context.h"

namespace thops::cuda {

// Grids are one-dimensional: only x goes past 65,535 blocks.
struct Grid {
  int64_t blocks;
  int threads;
  int64_t shared_bytes = 0;
  bool is_cooperative = false;  // whether blocks wait for each other, and so must all run at once
};

inline void allow_shared_memory(const Context& context, const void* kernel, int64_t bytes) {
  if (bytes <= 48 * 1024 - kStaticSharedBytes) return;
  // Always the maximum, so that a call on another thread never lowers it before a launch.
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             dynamic_shared_limit(context)));
}

template <class... Parameters>
void launch(const Context& context, void (*kernel)(Parameters...), Grid grid,
            std::type_identity_t<Parameters>... arguments) {
  if (grid.blocks > INT32_MAX) refuse_grid();
  const auto* function = reinterpret_cast<const void*>(kernel);
  allow_shared_memory(context, function, grid.shared_bytes);
  void* pointers[] = {&arguments...};
  const dim3 blocks(static_cast<unsigned>(grid.blocks));
  check(grid.is_cooperative
            ? cudaLaunchCooperativeKernel(function, blocks, dim3(grid.threads), pointers,
                                          grid.shared_bytes, context.stream)
            : cudaLaunchKernel(function, blocks, dim3(grid.threads), pointers, grid.shared_bytes,
                               context.stream));
}

// `grid.blocks`, or fewer if the device cannot run that many at once.
template <class Kernel>
int64_t blocks_that_fit(const Context& context, Kernel kernel, Grid grid) {
  if (grid.blocks <= context.device.multiprocessors) return grid.blocks;
  allow_shared_memory(context, reinterpret_cast<const void*>(kernel), grid.shared_bytes);
  int resident = 0;
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident, kernel, grid.threads,
                                                      grid.shared_bytes));
  return std::min<int64_t>(grid.blocks, int64_t{resident} * context.device.multiprocessors);
}

template <class T>
T* zeroed_scratch(Context& context, int64_t count) {
  T* memory = context.scratch<T>(count);
  check(cudaMemsetAsync(memory, 0, count * sizeof(T), context.stream));
  return memory;
}

}  // namespace thops::cuda
