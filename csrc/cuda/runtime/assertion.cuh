#pragma once

// The C library declares this only where assertions are on.
extern "C" __host__ __device__ void __assert_fail(const char* message, const char* file,
                                                  unsigned line, const char* function) noexcept;

namespace thops::cuda {

// For bad input that only a kernel can see. As with torch's own kernels, the message is printed,
// and the next call that waits for the device raises an error.
__device__ __noinline__ inline void fail_assertion(const char* message) {
  __assert_fail(message, "thops", 0, "");
}

}  // namespace thops::cuda
