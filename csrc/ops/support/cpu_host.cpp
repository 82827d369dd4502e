// Lends torch's threads and memory to the CPU kernels.
#include <ATen/Parallel.h>
#include <ATen/Version.h>
#include <c10/core/CPUAllocator.h>
#include <dlfcn.h>
#include <pthread.h>
#include <torch/csrc/stable/c/shim.h>

#include <atomic>
#include <exception>

#include "ops/support/device.h"
#include "ops/support/huge_pages.h"

namespace thops::ops {
namespace {

// at::parallel_for is inline, and would bring in this compiler's OpenMP runtime. A second runtime
// keeps its own threads and ignores torch.set_num_threads, so torch's compiled loop is called.
void run_in_parallel(int64_t count, int64_t grain, cpu::Host::RangeCall call, const void* body) {
  struct Loop {
    cpu::Host::RangeCall call;
    const void* body;
    std::atomic_flag has_failed{};
    std::exception_ptr error{};
  } loop{call, body};
  const auto run_range = [](int64_t begin, int64_t end, void* erased) {
    Loop& shared = *static_cast<Loop*>(erased);
    try {
      shared.call(shared.body, begin, end);
    } catch (...) {
      // The C interface would reduce the exception to an error code.
      if (!shared.has_failed.test_and_set()) shared.error = std::current_exception();
    }
  };
  const AOTITorchError status = torch_parallel_for(0, count, grain, run_range, &loop);
  if (loop.error) std::rethrow_exception(loop.error);
  TORCH_CHECK(status == AOTI_TORCH_SUCCESS, "thops: torch could not run a parallel loop");
}

void* allocate_scratch(size_t bytes) {
  void* memory = c10::GetDefaultCPUAllocator()->raw_allocate(bytes);
  ask_for_huge_pages(memory, bytes);
  return memory;
}

constexpr cpu::Host kTorch = {
    .available_threads = [] { return at::in_parallel_region() ? 1 : at::get_num_threads(); },
    .run_in_parallel = run_in_parallel,
    .allocate = allocate_scratch,
    .release = [](void* memory) { c10::GetDefaultCPUAllocator()->raw_deallocate(memory); },
};

// A forked child has none of OpenMP's threads, and would wait for them in its first parallel loop.
// So the forking thread dismisses its own first, and both processes start new ones when they need
// them.
const auto kPauseOpenMp =
    reinterpret_cast<int (*)(int)>(dlsym(RTLD_DEFAULT, "omp_pause_resource_all"));
constexpr int kSoftPause = 1;  // omp_pause_soft
[[maybe_unused]] const int kForkHandler =
    kPauseOpenMp ? pthread_atfork([] { kPauseOpenMp(kSoftPause); }, nullptr, nullptr) : 0;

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
