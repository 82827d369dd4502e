#pragma once

#include <ATen/core/Tensor.h>
#include <c10/util/FunctionRef.h>

#include "cpu/runtime/kernels.h"
#include "cuda/runtime/context.h"

namespace thops::ops {

// An uninitialised contiguous tensor on `like`'s device, which may be Meta. On real devices it
// skips the dispatcher, which is a good part of the time of a small call.
at::Tensor empty_on_device_of(const at::Tensor& like, c10::SymIntArrayRef sizes,
                              at::ScalarType dtype);

// False for a GPU that the build has no code for, and for any other kind of device.
bool has_kernels_for(at::Device device);

// Those of the best instruction set that torch allows.
const cpu::Kernels& cpu_kernels();

// Calls `body` with the device made current, its current stream, and scratch memory from torch.
void with_cuda_context(at::Device device, c10::function_ref<void(cuda::Context&)> body);

// Runs the problem's entry point on the CPU or on a CUDA device.
#define THOPS_DECLARE(name, Problem) void run_kernel(at::Device device, const Problem& problem);
THOPS_ENTRY_POINTS(THOPS_DECLARE)
#undef THOPS_DECLARE

}  // namespace thops::ops
