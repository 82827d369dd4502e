// Lends torch's threads and memory to the CPU kernels.
#include <ATen/Parallel.h>
#include <ATen/Version.h>
#include <c10/core/CPUAllocator.h>
#include <dlfcn.h>
#include <omp.h>
#include <pthread.h>

#include "ops/support/device.h"

#if AT_PARALLEL_OPENMP && !defined(_OPENMP)
#error "at::parallel_for is silently serial unless this file is compiled with OpenMP"
#endif

namespace thops::ops {
namespace {

constexpr cpu::Host kTorch = {
    .available_threads = [] { return at::in_parallel_region() ? 1 : at::get_num_threads(); },
    .run_in_parallel =
        [](int64_t count, int64_t grain, cpu::Host::RangeCall call, const void* body) {
          at::parallel_for(0, count, grain,
                           [=](int64_t begin, int64_t end) { call(body, begin, end); });
        },
    .allocate = [](size_t bytes) { return c10::GetDefaultCPUAllocator()->raw_allocate(bytes); },
    .release = [](void* memory) { c10::GetDefaultCPUAllocator()->raw_deallocate(memory); },
    .find_function = [](const char* name) { return dlsym(RTLD_DEFAULT, name); },
};

#ifdef _OPENMP
// A forked child has none of OpenMP's threads, and would wait for them in its first parallel loop.
// So the forking thread dismisses its own first, and both processes start new ones when they need
// them.
[[maybe_unused]] const int kForkHandler =
    pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);
#endif

// torch's choice already reflects both the processor and ATEN_CPU_CAPABILITY.
std::string_view instruction_set() {
  const std::string capability = at::get_cpu_capability();
  if (capability == "AVX512") return "avx512";
  return capability == "AVX2" ? "avx2" : "baseline";
}

}  // namespace

const cpu::Kernels& cpu_kernels() {
  static const cpu::Kernels& chosen = cpu::start_kernels(kTorch, instruction_set());
  return chosen;
}

}  // namespace thops::ops
