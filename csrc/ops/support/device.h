#pragma once

#include <ATen/core/Tensor.h>
#include <c10/util/FunctionRef.h>

#include "cpu/runtime/kernels.h"

#ifdef THOPS_WITH_CUDA
#include "cuda/runtime/kernels.h"
#endif

namespace thops::ops {

// An uninitialised contiguous tensor on `like`'s device, which may be Meta. On real devices it
// skips the dispatcher, which is a good part of the time of a small call.
at::Tensor empty_on_device_of(const at::Tensor& like, c10::SymIntArrayRef sizes,
                              at::ScalarType dtype);

// False for a GPU that the build has no code for, and for any other kind of device.
bool has_kernels_for(at::Device device);

#ifdef THOPS_WITH_CUDA
// Calls `body` with the device made current, its current stream, and scratch memory from torch.
void with_cuda_context(at::Device device, c10::function_ref<void(cuda::Context&)> body);

#define THOPS_RUN_CUDA_KERNEL(name, device, problem) \
  ::thops::ops::with_cuda_context(                   \
      device, [&](::thops::cuda::Context& context) { ::thops::cuda::name(context, problem); })
#else
#define THOPS_RUN_CUDA_KERNEL(name, device, problem) \
  TORCH_INTERNAL_ASSERT(false, "empty_on_device_of refuses CUDA tensors in this build")
#endif

// Runs the entry point `name` of cpu/runtime/kernels.h or cuda/runtime/kernels.h. A macro because
// the second does not exist in a build without CUDA.
#define THOPS_RUN_KERNEL(name, device, problem)     \
  do {                                              \
    if ((device).is_cpu()) {                        \
      ::thops::cpu::kernels().name(problem);        \
    } else {                                        \
      THOPS_RUN_CUDA_KERNEL(name, device, problem); \
    }                                               \
  } while (false)

}  // namespace thops::ops
