#include "cpu/runtime/host.h"

#include <ATen/Parallel.h>
#include <ATen/Version.h>
#include <c10/core/CPUAllocator.h>
#include <omp.h>
#include <pthread.h>

#include <string>

#include "cpu/runtime/kernels.h"

#if AT_PARALLEL_OPENMP && !defined(_OPENMP)
#error "at::parallel_for is silently serial unless this file is compiled with OpenMP"
#endif

namespace thops::cpu {

int available_threads() {
  return at::in_parallel_region() ? 1 : at::get_num_threads();
}

void detail::run_in_parallel(int64_t count, int64_t grain, RangeCall call, const void* body) {
  at::parallel_for(0, count, grain, [=](int64_t begin, int64_t end) { call(body, begin, end); });
}

void* detail::allocate(size_t bytes) {
  return c10::GetDefaultCPUAllocator()->raw_allocate(bytes);
}

void detail::release(void* memory) {
  c10::GetDefaultCPUAllocator()->raw_deallocate(memory);
}

namespace {

#ifdef _OPENMP
// A forked child has none of OpenMP's threads, and would wait for them in its first parallel loop.
// So the forking thread dismisses its own first, and both processes start new ones when they need
// them.
[[maybe_unused]] const int kForkHandler =
    pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);
#endif

// torch's choice already reflects both the processor and ATEN_CPU_CAPABILITY.
const Kernels& choose_kernels() {
#ifdef __x86_64__
  const std::string capability = at::get_cpu_capability();
  if (capability == "AVX512") return avx512::kKernels;
  if (capability == "AVX2") return avx2::kKernels;
#endif
  return baseline::kKernels;
}

}  // namespace

const Kernels& kernels() {
  static const Kernels& chosen = choose_kernels();
  return chosen;
}

}  // namespace thops::cpu
