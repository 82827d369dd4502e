#pragma once

#include "core/scans/problem.h"
#include "ops/support/checks.h"
#include "ops/support/device.h"
#include "ops/support/reduction.h"
#include "ops/support/vmap.h"

namespace thops::ops {

struct ScanCall {
  const char* op;
  ScanKind kind;
  int64_t dim;
  bool reverse = false;
  bool exclusive = false;
};

// `indices` is contiguous and has the input's shape, if the kind takes any.
inline at::Tensor run_scan(const ScanCall& call, const at::Tensor& input, at::ScalarType dtype,
                           const at::Tensor& indices = {}) {
  Reduction reduction(call.op, input, call.dim, /*keepdim=*/true);
  if (indices.defined()) reduction.check_length_limit();
  at::Tensor result = empty_on_device_of(input, input.sym_sizes(), dtype);
  if (input.is_meta() || input.numel() == 0) return result;
  const ScanProblem problem{.input = reduction.slices(reduction.length().expect_int()),
                            .kind = call.kind,
                            .output_dtype = *kernel_dtype(dtype),
                            .output = result.mutable_data_ptr(),
                            .indices = indices.defined() ? indices.data_ptr<int64_t>() : nullptr,
                            .is_reversed = call.reverse,
                            .is_exclusive = call.exclusive};
  run_kernel(input.device(), problem);
  return result;
}

}  // namespace thops::ops
